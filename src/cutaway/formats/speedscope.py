"""speedscope's JSON, sampled or evented."""

import re
from collections.abc import Iterator
from typing import Any

from cutaway.formats.importer import NANOSECONDS_IN, Importer, MalformedError, amount
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData
from cutaway.model.units import Unit

# As py-spy and Cutaway name them.
_THREAD = re.compile(
    r'(?:Process (?P<pid>\d{1,9}) )?Thread (?P<tid>\d{1,9}) "(?P<name>.*)"', re.ASCII | re.DOTALL
)


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and bool(content.keys() & {"profiles", "shared"})


def read(content: Any, importer: Importer) -> ProfileData:
    line = "first_line" if content.get("exporter") == "cutaway" else "line"
    frames = [
        importer.frame(
            each["name"] or "", file=each.get("file"), **{line: each.get("line") or NONE}
        )
        for each in content["shared"]["frames"]
    ]
    if "pyinstrument" in str(content.get("exporter")):  # It gives a function's own time a frame.
        names = (each["name"] for each in content["shared"]["frames"])
        frames = [
            NONE if name == "[self]" else frame for name, frame in zip(names, frames, strict=True)
        ]
    units = {each["unit"] in NANOSECONDS_IN or each["unit"] for each in content["profiles"]}
    if len(units) > 1:
        raise MalformedError("its profiles have different units; save them as separate files")
    by_number = dict(enumerate(frames))  # A list would take a negative number.
    for profile in content["profiles"]:
        _add_profile(importer, profile, by_number)
    return importer.finish()


def _add_profile(importer: Importer, profile: dict[str, Any], frames: dict[int, int]) -> None:
    name, unit = profile.get("name") or "", profile["unit"]
    if ids := _THREAD.fullmatch(name):
        thread = importer.thread(int(ids["pid"] or NONE), int(ids["tid"]), ids["name"])
    else:
        thread = importer.thread(name=name)
    is_evented = profile["type"] == "evented"
    pieces = (_intervals if is_evented else _samples)(importer, profile, frames)
    # A file that has no unit but has fractions cannot be counting samples.
    is_count = unit == "none" and all(
        amount(each) == each
        for each in profile.get("weights") or (event["at"] for event in profile.get("events", ()))
    )
    scale = NANOSECONDS_IN.get(unit, 1 if is_count or unit == "bytes" else 1000)
    passed = 0.0
    for stack, weight, samples in pieces:
        amount(weight * scale)
        # Rounding the running sum keeps the total.
        before, passed = round(passed * scale), passed + weight
        size = round(passed * scale) - before
        if unit in NANOSECONDS_IN:
            importer.add(stack, thread, samples, size)
        elif is_count:
            importer.add(stack, thread, size)
        else:
            event = (
                importer.event("bytes", unit=Unit.BYTES)
                if unit == "bytes"
                else importer.event("weight_thousandths")
            )
            importer.add(stack, thread, event=event, events=size)


def _samples(
    importer: Importer, profile: dict[str, Any], frames: dict[int, int]
) -> Iterator[tuple[int, float, int]]:
    stacks, weights = profile["samples"], profile["weights"]
    counts = profile.get("sampleCounts") or [1] * len(stacks)
    if not len(stacks) == len(weights) == len(counts):
        raise MalformedError("its samples and weights differ in number")
    for stack, weight, count in zip(stacks, weights, counts, strict=True):
        yield (
            importer.stack(frames[each] for each in stack if frames[each] != NONE),
            weight,
            amount(count),
        )


def _intervals(
    importer: Importer, profile: dict[str, Any], frames: dict[int, int]
) -> Iterator[tuple[int, float, int]]:
    opened: list[tuple[int, int]] = []
    last = 0.0
    for event in profile["events"]:
        if opened and event["at"] != last:
            yield opened[-1][1], event["at"] - last, NONE
        last, frame = event["at"], event["frame"]
        if event["type"] == "O":
            caller = opened[-1][1] if opened else NONE
            is_own = frames[frame] == NONE
            if is_own and not opened:
                raise MalformedError("it has [self] time outside any function")
            opened.append((frame, caller if is_own else importer.node(caller, frames[frame])))
        elif not opened or opened.pop()[0] != frame:
            raise MalformedError(f"at {last} it closes a frame that is not the innermost")
    if opened and profile["endValue"] > last:
        yield opened[-1][1], profile["endValue"] - last, NONE
