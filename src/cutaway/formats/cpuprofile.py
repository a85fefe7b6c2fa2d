"""V8's .cpuprofile, from Node and Chrome's developer tools."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from cutaway.formats.importer import UNKNOWN, Importer, MalformedError, amount
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

Node = dict[str, Any]
NodeId = int | str
_ROOT = "(root)"
_ABSENT: Node = {"functionName": UNKNOWN}
_ABOUT_ABSENT = f"The file refers to frames that it does not hold; they are shown as {UNKNOWN}."
_ABOUT_IDLE = "V8 samples idle time too, and the total has it; --ignore '[(]idle' leaves it out."


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and bool(content.keys() & {"nodes", "head"})


def read(content: Any, importer: Importer) -> ProfileData:
    thread = importer.thread()
    nodes = content["nodes"] if "nodes" in content else _flattened(content["head"])
    stacks = stacks_of(importer, nodes)
    if not content.get("samples"):
        for node in nodes:
            if node.get("hitCount"):
                importer.add(stacks[node["id"]], thread, amount(node["hitCount"]))
    elif "timeDeltas" in content:
        times = list(accumulate(content["timeDeltas"], initial=content["startTime"]))[1:]
        add_samples(importer, thread, stacks, content["samples"], times, content.get("endTime", 0))
    else:
        times, count = content["timestamps"], len(content["samples"])
        add_samples(importer, thread, stacks, content["samples"], times[:count], times[-1])
    return importer.finish()


def _flattened(head: Node) -> list[Node]:
    nodes = [head]
    for node in nodes:
        nodes += node.get("children", [])
        node["children"] = [child["id"] for child in node.get("children", [])]
    return nodes


def _frame(importer: Importer, node: Node) -> int:
    place = node.get("callFrame", node)
    return importer.frame(
        place.get("functionName") or "(anonymous)",
        None if place.get("url") else node.get("module", "[V8]"),
        (place.get("url") or "").removeprefix("file://"),
        # Only the newer layout counts lines from 0.
        first_line=place.get("lineNumber", NONE) + ("callFrame" in node),
    )


def stacks_of(importer: Importer, nodes: Sequence[Node]) -> dict[NodeId, int]:
    """The stack of each node's id."""
    by_id = {node["id"]: node for node in nodes}
    parents = {child: node["id"] for node in nodes for child in node.get("children", ())}
    parents |= {node["id"]: node["parent"] for node in nodes if "parent" in node}
    stacks: dict[NodeId, int] = {}
    roots = set()
    for start in by_id:
        path, above = [], start
        while above is not None and above not in stacks:
            path.append(above)
            above = parents.get(above)
            if len(path) > len(by_id) + 1:
                raise MalformedError("a stack is its own caller")
        for each in reversed(path):
            node = by_id.get(each, _ABSENT)
            if node.get("callFrame", node).get("functionName") == "(idle)":
                importer.warn(_ABOUT_IDLE)
            if node is _ABSENT:
                importer.warn(_ABOUT_ABSENT)
            if above is None and node.get("callFrame", node).get("functionName") == _ROOT:
                roots.add(each)
            parent = NONE if above is None or above in roots else stacks[above]
            stacks[each], above = importer.node(parent, _frame(importer, node)), each
    return stacks


def add_samples(
    importer: Importer,
    thread: int,
    stacks: dict[NodeId, int],
    samples: Sequence[NodeId],
    times: Sequence[float],
    end: float,
) -> None:
    """Times are microseconds, and not always in order. A sample lasts until the next one."""
    if len(samples) != len(times):
        raise MalformedError("its samples and times differ in number")
    if absent := set(samples) - stacks.keys():
        importer.warn(_ABOUT_ABSENT)
        stacks = stacks | dict.fromkeys(absent, importer.node(NONE, _frame(importer, _ABSENT)))
    ordered = sorted(zip((amount(time * 1000) for time in times), samples, strict=True))
    ends = [time for time, _ in ordered[1:]] + [amount(end * 1000)]
    for (time, node), until in zip(ordered, ends, strict=False):
        importer.add(stacks[node], thread, 1, max(until - time, 0), time)
