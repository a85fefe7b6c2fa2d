type Unit =
  "text" | "id" | "address" | "count" | "nanoseconds" | "ticks" | "bytes" | "percent" | "ratio";
type Asked = Record<string, string>;
type Changes = Record<string, string | number | boolean | null | undefined>;
// biome-ignore lint/suspicious/noExplicitAny: a row's columns are known only at run time
type Row = Record<string, any>;

interface Column {
  name: string;
  title: string;
  unit: Unit;
  meaning: string;
}

interface Step {
  method: string;
  view: string | null;
  options: Asked;
}

interface Finding extends Step {
  kind: string;
  severity: "note" | "cost" | "problem" | "failure";
  text: string;
  figures: Record<string, number>;
  is_chart: boolean;
}

interface Description {
  view: string;
  method: string;
  columns: Column[];
  screen_columns: string[];
  sort: string | null;
  is_tree: boolean;
  totals: Record<string, number>;
  units: Record<string, Unit>;
  warnings: string[];
  left_out: number;
  facts: Row;
}

interface Section {
  name: string;
  title: string;
  columns: Column[];
  rows: Row[];
  needs_titles: boolean;
}

interface Part {
  method: string;
  title: string | null;
  findings: Finding[];
  sections: Section[];
}

interface Summary extends Description {
  headline: { value: string; label: string }[];
  findings: Finding[];
  parts: Part[];
  notice: string | null;
  self_check: string | null;
  next_step: Step | null;
}

interface Table extends Description {
  /** The ids of all its rows, in order, packed. */
  listed: string;
  wanted_row?: number | null;
  is_cut_by_sort?: boolean;
  rows: Row[];
}

interface Flame extends Description {
  /** The one that gives the widths, and those that could. */
  measure?: string;
  measures?: string[];
  level: number[];
  function: number[];
  inclusive: number[];
  exclusive: number[];
  change?: number[];
  is_real?: boolean[];
  functions: Row[];
}

interface Track {
  kind: "thread" | "tasks" | "resource" | "memory";
  number: number;
  name: string;
  detail: string;
  unit: Unit;
  layers: Record<string, number[]>;
  /** For the layers that stand for a line of code. */
  lines: Record<string, Line>;
}

interface Line {
  location: string;
  source_text: string | null;
  function_id: number;
  line_number: number | null;
}

interface Timeline {
  start: number;
  end: number;
  tracks: Track[];
  marks: [number, string][];
  threads_left_out: number;
  locks_left_out: number;
  /** Set if the filters keep just one. */
  span: Span | null;
}

interface Span {
  id: number;
  name: string;
  kind: string;
  thread: string;
  begin_time: number;
  end_time: number;
  is_open: boolean;
}

interface Latencies {
  /** In nanoseconds. There is one more than there are counts. */
  edges: number[];
  counts: number[];
  /** Latencies to point out, by their labels. */
  marks: Record<string, number>;
  /** Set if one span was asked for. The histogram is then of all that have its name. */
  name: string | null;
}

interface Pane {
  table?: Description;
  children: HTMLElement[];
  /** Once it is on the page. */
  show?: () => void;
}

interface View {
  name: string;
  meaning: string;
  method: string | null;
  group: string;
}

interface Scope {
  /** Keys of the address that do not apply to the view. */
  unused: string[];
  function?: string | null;
  labels: Asked;
}

/** Its begin and its end, in milliseconds since 1970. */
type Stretch = number[];

/** For each bar, the amount for each second; null where no slice tells. */
type Rates = (number | null)[];

interface StoreChart {
  /** In milliseconds since 1970. There is one more than there are bars. */
  edges: number[];
  key: string;
  /** The values of each key of a label. */
  keys: Record<string, string[]>;
  /** The heaviest comes first. The value is null for what lacks the label. */
  series: { value: string | null; rates: Rates }[];
  /** The sum of those that are too many to send. */
  rest: { count: number; rates: Rates } | null;
  warnings: string[];
  /** These are set if there is any slice. Its time is in milliseconds. */
  slice_time?: number;
  method?: string;
  /** What is charted, and the titles of all that could be. A level is not for each second. */
  column?: string;
  amounts?: Asked;
  title?: string;
  unit?: Unit;
  is_level?: boolean;
}

interface Entry {
  address: Asked;
  about: About;
}

interface About {
  /** Set for a store. `start` is the address that the command line asked for. */
  store?: { start: Asked };
  /** What a store's chosen slices cover, for each side. */
  covered?: Stretch[];
  /** Of those slices: the warnings about files, and the values of each key of a label. */
  skipped?: string[];
  label_values?: Record<string, string[]>;
  /** Why a store's stretch has nothing to show. */
  trouble?: string | null;
  /** Which reading of a running recording this is. */
  edition?: string;
  is_running?: boolean;
  command: string[];
  methods: string[];
  events: string[];
  filters: string[];
  frames: string[];
  lacked_filters: string[];
  fixed_filters: Asked;
  has_stacks: boolean;
  has_pools: boolean;
  has_single_spans: boolean;
  methods_with_waits: string[];
  shared_thread_names: string[];
  is_diff?: boolean;
  views: View[];
}

interface Answers {
  about: About;
  news: { edition: string };
  carried: Asked;
  extent: { extent: Stretch };
  refresh: { extent: Stretch; end_before: number };
  chart: StoreChart;
  enter: Entry;
  scope: Scope;
  columns: Asked;
  table: Table;
  summary: Summary;
  selected: { parts: (Column & { value: number })[] };
  text: { text: string };
  hot_path: { open: string };
  flame: Flame;
  timeline: Timeline;
  latencies: Latencies;
  wait: { rows: Row[] };
}
