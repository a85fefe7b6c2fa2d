"""Callgrind's text, as Valgrind, Xdebug and others write it. It has calls, but no stacks."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from cutaway.formats.cycles import cycles_of
from cutaway.formats.importer import NEGATIVE, Importer, MalformedError
from cutaway.formats.text import lines_of, start_of
from cutaway.model.columnar import NONE
from cutaway.model.masking import masked_text
from cutaway.model.methods import SAMPLES, TIME, event_measure
from cutaway.model.profile import ProfileData

_NAMED = re.compile(r"\((\d{1,18})\)\s*(.*)", re.ASCII)
_ENTRY = re.compile(r"([A-Za-z]+)\s*([=:])\s*(.*)")
_KINDS = {"ob": "ob", "cob": "ob", "fn": "fn", "cfn": "fn", "jfn": "fn"}
_KINDS |= dict.fromkeys(("fl", "fi", "fe", "cfi", "cfl", "jfi"), "fl")

Costs = Counter[int]
"""By the event's place in the header."""


def recognises(start: bytes) -> bool:
    return bool(re.search(r"(?im)^(# callgrind format|events:[ \t]+\S)", start_of(start)))


def _number(word: str) -> int:
    if not re.fullmatch(r"[-+]?(\d{1,20}|0x[0-9a-fA-F]{1,16})", word, re.ASCII):
        raise ValueError(word)
    return int(word, 16 if "x" in word else 10)


class _Parser:
    def __init__(self, importer: Importer) -> None:
        self.importer = importer
        self.header: dict[str, str] = {}
        self.events: list[str] = []
        self.own: defaultdict[int, Costs] = defaultdict(Counter)
        self.in_calls: defaultdict[tuple[int, int], Costs] = defaultdict(Counter)
        self.calls: Counter[tuple[int, int]] = Counter()
        self.stated_total = 0
        self._positions = {"line": 0}
        self._names: dict[tuple[str, str], str] = {}
        self._current: dict[str, str | None] = defaultdict(lambda: None)
        self.open_call: tuple[int, int] | None = None

    def take(self, line: str) -> None:
        if line[0] in "0123456789+-*":
            self._take_costs(line.split())
        elif not (entry := _ENTRY.fullmatch(line)):
            raise ValueError(line)
        elif entry[2] == ":":
            self._take_header(entry[1].lower(), entry[3])
        elif entry[1] == "calls":
            self._take_call(_number(entry[3].split()[0]))
        elif entry[1] in _KINDS:
            self._take_name(entry[1], entry[3])

    def _take_header(self, key: str, value: str) -> None:
        self.header[key] = value
        if key == "positions":
            self._positions = dict.fromkeys(value.split(), 0)
        elif key == "totals":
            self.stated_total += _number(value.split()[0])
        elif key == "events":
            if self.events not in ([], value.split()):
                raise MalformedError("its parts count different events")
            self.events = value.split()

    def _take_name(self, key: str, name: str) -> None:
        if named := _NAMED.fullmatch(name):
            if named[2]:
                self._names[_KINDS[key], named[1]] = named[2]
            name = self._names[_KINDS[key], named[1]]
        if _KINDS[key] == "fn":  # Valgrind names a function's deeper recursive calls f'2.
            name = re.sub(r"'\d+$", "", name)
        current = self._current
        current[{"cfl": "cfi", "fe": "fi"}.get(key, key)] = None if name == "???" else name
        if key in ("fl", "fn"):
            current["fi"] = current["fl"]

    def _frame(
        self, module: str | None, file: str | None, name: str | None, **place: object
    ) -> int:
        return self.importer.frame(name or "", module, file, **place)

    def _take_call(self, count: int) -> None:
        current = self._current
        callee = self._frame(
            current.pop("cob", current["ob"]), current.pop("cfi", current["fi"]), current["cfn"]
        )
        caller = self._frame(current["ob"], current["fl"], current["fn"])
        self.open_call = self.importer.function_of(caller), self.importer.function_of(callee)
        self.calls[self.open_call] += count

    def _take_costs(self, words: list[str]) -> None:
        positions, current = self._positions, self._current
        for name, word in zip(positions, words[: len(positions)], strict=True):
            if word != "*":
                is_relative = word.startswith(("+", "-"))
                positions[name] = _number(word) + (positions[name] if is_relative else 0)
        if self.open_call:
            costs, self.open_call = self.in_calls[self.open_call], None
        else:
            frame = self._frame(
                current["ob"],
                current["fl"],
                current["fn"],
                line=positions.get("line", NONE),
                address=positions.get("instr", NONE),
                line_file=current["fi"],
            )
            costs = self.own[frame]
        if len(words) > len(positions) + len(self.events):
            raise ValueError(words)
        costs.update(dict(enumerate(map(_number, words[len(positions) :]))))


def read(path: Path, importer: Importer) -> ProfileData:
    parser = _Parser(importer)
    for number, line in lines_of(path):
        if (line := line.strip()) and line[0] != "#":
            try:
                parser.take(line)
            except (ValueError, KeyError, IndexError) as error:
                # A title may stand above the header.
                if parser.header or parser.own:
                    raise MalformedError(f"line {number} is not valid: {line[:60]!r}") from error
    total = sum(costs[0] for costs in parser.own.values())
    # Valgrind writes a summary first and the totals last.
    lacks_end = "summary" in parser.header and "totals" not in parser.header
    lacks_end &= parser.header.get("creator", "").startswith(("callgrind", "cutaway"))
    if parser.open_call or lacks_end or parser.stated_total not in (0, total):
        raise MalformedError("it is cut short: its costs do not add up to its totals")
    _add_all(parser, importer)
    return importer.finish()


def _add_all(parser: _Parser, importer: Importer) -> None:
    pid, command = parser.header.get("pid", ""), masked_text(parser.header.get("cmd", "")).split()
    importer.run.command, importer.run.has_stacks = command, False
    thread = importer.thread(int(pid) if pid.isdecimal() else NONE)
    is_sampled = set(parser.events) <= {SAMPLES.name, TIME.name}
    events = [] if is_sampled else [importer.event(n, key=at) for at, n in enumerate(parser.events)]
    measures = [event_measure(importer.event_name(each), "events").name for each in events]
    measures = measures or parser.events
    calls: Counter[int] = Counter()
    for (caller, callee), count in parser.calls.items():
        calls[callee] += count
        calls[caller] += 0
        if not is_sampled:
            importer.state(thread, caller, callee, calls=count)
    for function, count in calls.items():
        frame = importer.code.frames.add(function=function)
        parser.own[frame] = Counter({NONE: count})
    for frame, costs in parser.own.items():
        stack = importer.node(NONE, frame)
        if any(value < 0 for value in costs.values()):
            raise MalformedError(NEGATIVE)
        if is_sampled:
            importer.add(stack, thread, **{name: costs[at] for at, name in enumerate(measures)})
        for at, event in enumerate(events):
            count = 0 if at else costs[NONE]
            importer.add_calls(stack, thread, calls=count, event=event, events=costs[at])
    _state_inclusive(parser, importer, thread, [f"inclusive_{name}" for name in measures])


def _state_inclusive(parser: _Parser, importer: Importer, thread: int, columns: list[str]) -> None:
    """Calls within a cycle hold the same cost many times over, so only the cycle as a whole has a
    known inclusive cost. It belongs to the function that enters it, if there is just one."""
    functions = {importer.function_of(frame) for frame in parser.own}
    cycle = cycles_of(functions, parser.in_calls)
    inclusive: defaultdict[int, Costs] = defaultdict(Counter)
    entries, sizes = defaultdict(set), Counter(cycle.values())
    for frame, costs in parser.own.items():
        inclusive[cycle[importer.function_of(frame)]].update(costs)

    def state(caller: int, callee: int, costs: Costs | None) -> None:
        values = {name: NONE if costs is None else costs[at] for at, name in enumerate(columns)}
        importer.state(thread, caller, callee, **values)

    for (caller, callee), costs in parser.in_calls.items():
        if is_outward := cycle[caller] != cycle[callee]:
            inclusive[cycle[caller]].update(costs)
            entries[cycle[callee]].add(callee)
        state(caller, callee, costs if is_outward else None)
    for function in functions:
        is_known = sizes[cycle[function]] == 1 or entries[cycle[function]] == {function}
        state(NONE, function, inclusive[cycle[function]] if is_known else None)
