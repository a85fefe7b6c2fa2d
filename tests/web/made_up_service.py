"""A wall recording of an asynchronous service, with the same numbers every time.

A request begins each 2 ms, runs for 1 ms and awaits for 4 to 13 ms. Every tenth is a report, which
then renders on a pool's thread, in a span of its own. One takes 400 ms, in `refresh_token`.
"""

from itertools import accumulate

from support import Recording

from cutaway.model import profile as tables
from cutaway.model.columnar import NONE
from cutaway.model.methods import State
from cutaway.model.run import Run
from cutaway.store.archive import save
from cutaway.store.memory import MemoryStore

MS = 1_000_000
MARKUP = "<img src=x onerror=alert(1)>"
RENDER = f"render{MARKUP}"
SLOW_REQUEST = 123

_LOOP, _POOL = 0, 1
_SERVER = "".join(f"server.layer{number};" for number in range(25))
_LABELS = [
    {"tenant": tenant, "plan": plan} for tenant in ("acme", MARKUP) for plan in ("free", "paid")
]


class _Service:
    def __init__(self):
        self.spans, self.states, self.contexts, self.stacks, self.functions = [], [], {}, {}, {}

    def function(self, name):
        return self.functions.setdefault(name, len(self.functions))

    def stack(self, text):
        for path in accumulate((name,) for name in text.split(";")):
            row = {
                "id": len(self.stacks),
                "parent": self.stacks[path[:-1]]["id"] if path[:-1] else NONE,
                "frame": self.function(path[-1]),
            }
            self.stacks.setdefault(path, row)
        return self.stacks[path]["id"]

    def spend(self, begin, length, state, stack, **context):
        self.states.append(
            {
                "timestamp": begin * MS,
                "end_time": (begin + length) * MS,
                "thread": context["thread"],
                "context": self.contexts.setdefault(tuple(context.items()), len(self.contexts)),
                "stack": self.stack(stack),
                "samples": length,
                "time": length * MS,
                "state": state,
            }
        )

    def span(self, begin, length, **columns):
        self.spans.append({"begin_time": begin * MS, "end_time": (begin + length) * MS} | columns)
        return columns | {"span": len(self.spans) - 1, "task": 0}

    def request(self, number):
        begin, is_report, is_slow = 2 * number, number % 10 == 0, number == SLOW_REQUEST
        wait = 399 if is_slow else 4 + number * 7 % 10
        owner = {"thread": _LOOP, "span_name": int(is_report), "labels": number % 7 % 4}
        context = self.span(begin, 1 + wait + 3 * is_report, **owner)
        handler = _SERVER + ("shop.report" if is_report else "shop.item")
        awaited = "shop.refresh_token" if is_slow else "shop.query"
        self.spend(begin, 1, State.RUNNING, handler, **context)
        self.spend(begin + 1, wait, State.AWAIT, f"{handler};{awaited}", **context)
        if is_report:
            owner |= {"thread": _POOL, "span_name": 2, "parent": context["span"]}
            stack = f"{handler};{tables.Marker.OTHER_THREAD};server.worker;shop.render"
            inner = self.span(begin + 1 + wait, 3, **owner)
            self.spend(begin + 1 + wait, 3, State.RUNNING, stack, **inner)

    def function_row(self, name):
        is_marker, is_user = name in tables.HANDOVERS, name.startswith("shop.")
        return {
            "name": name,
            "module": int(is_user),
            "kind": "marker" if is_marker else "python",
            "role": "user" if is_user else "library",
        }


def write_service(path, requests=2000, has_single_spans=True):
    service, end = _Service(), 2 * requests + 400
    for number in range(requests):
        service.request(number)
    service.spend(0, end, State.AWAIT, "shop.tick", thread=_LOOP, task=1)
    service.spend(end - 50, 50, State.LOCK, "server.worker;threading.Condition.wait", thread=_POOL)
    contexts = tables.Contexts.from_rows(list(map(dict, service.contexts)))
    if not has_single_spans:
        contexts.span[:] = NONE
    function, tasks = service.function, ["server.layer0", "shop.tick"]
    profile = tables.ProfileData(
        Run(["shop"], ["wall"], period=MS, wall_time=end * MS),
        tables.Processes.of(
            pid=[1], name=["shop"], command=["shop"], begin_time=[0], end_time=[end * MS]
        ),
        tables.Threads.of(
            process=[0, 0],
            tid=[1, 2],
            name=["loop", "pool"],
            begin_time=[0, 0],
            end_time=[end * MS] * 2,
        ),
        tables.Modules.of(name=["server", "shop"], package=["server", "shop"]),
        tables.Sources.of(),
        tables.Functions.from_rows(list(map(service.function_row, service.functions))),
        tables.Frames.of(function=range(len(service.functions))),
        tables.Stacks.from_rows(list(service.stacks.values())),
        tasks=tables.Tasks.of(name=tasks, function=list(map(function, tasks)), count=[requests, 1]),
        label_sets=tables.LabelSets.of(
            name=[", ".join(map("=".join, each.items())) for each in _LABELS]
        ),
        labels=tables.Labels.from_rows(
            [
                {"label_set": row, "key": key, "value": value}
                for row, each in enumerate(_LABELS)
                for key, value in each.items()
            ]
        ),
        span_names=tables.SpanNames.of(
            name=["shop.item", "shop.report", RENDER],
            kind=["request", "request", "block"],
            function=[function("shop.item"), function("shop.report"), NONE],
        ),
        spans=tables.Spans.from_rows(service.spans),
        contexts=contexts,
        store=MemoryStore({"states": tables.States.from_rows(service.states)}),
    )
    save(profile, path)
    return Recording(path)
