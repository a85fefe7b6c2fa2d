"""The tables that an OTLP message's profiles share.

Each starts with its zero value, and holds nothing twice and nothing that is unused."""

import re
from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.profiles.v1development.profiles_pb2 import ProfilesDictionary

from cutaway.exports.costs import Costs
from cutaway.exports.naming import code_of
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Kind, ProfileData
from cutaway.model.tree import Tree

Value = str | int | bool

_FRAME_TYPES = {Kind.PYTHON: "cpython", Kind.NATIVE: "native"}
_KERNEL = "[kernel"
"""perf calls it [kernel.kallsyms]."""
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8


def any_value(value: Value) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)


class _Table:
    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self._indexes: dict[Hashable, int] = {}
        rows.add()

    def index(self, key: Hashable, /, **fields: Any) -> int:
        """Of the row that `key` stands for. A new one gets these fields."""
        if key not in self._indexes:
            self._indexes[key] = len(self.rows)
            self.rows.add(**fields)
        return self._indexes[key]


class Dictionary:
    def __init__(self, message: ProfilesDictionary) -> None:
        self._message = message
        self._texts: dict[str, int] = {}
        self.text("")
        message.link_table.add(trace_id=bytes(_TRACE_ID_BYTES), span_id=bytes(_SPAN_ID_BYTES))
        self._attributes = _Table(message.attribute_table)
        self._mappings = _Table(message.mapping_table)
        self._functions = _Table(message.function_table)
        self._locations = _Table(message.location_table)
        self._stacks = _Table(message.stack_table)

    def text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self._message.string_table.append(text)
        return self._texts[text]

    def attributes(self, values: Mapping[str, Value]) -> tuple[int, ...]:
        """Those that are empty or 0 are not known, and are left out."""
        return tuple(sorted(self._attribute(*pair) for pair in values.items() if all(pair)))

    def _attribute(self, key: str, value: Value) -> int:
        return self._attributes.index(
            (key, value), key_strindex=self.text(key), value=any_value(value)
        )

    def stacks(self, profile: ProfileData, costs: Costs) -> Array:
        """The index of each row's stack."""
        is_inlined = _is_inlined(profile, costs)
        # A function and those that are inlined into it are one location.
        tree = Tree(costs.tree.parent[costs.tree.nearest(~is_inlined)])
        leaves, leaf_of_row = np.unique(costs.node, return_inverse=True)
        location_of = cache(partial(self._location, profile))
        parents, frames, inlined = (
            each.tolist() for each in (costs.tree.parent, costs.frame, is_inlined)
        )
        locations = np.zeros(len(tree), np.int64)
        for node in np.flatnonzero(tree.leading_to(leaves)).tolist():
            inner, chain = node, [frames[node]]
            while inlined[inner]:
                inner = parents[inner]
                chain.append(frames[inner])
            locations[node] = location_of(*chain)
        by_node = costs._replace(tree=tree, frame=np.arange(len(tree)), node=leaves)
        stacks = [
            self._stacks.index(tuple(path), location_indices=path)
            for path in by_node.paths(locations)
        ]
        return np.array(stacks, np.int64)[leaf_of_row]

    def _location(self, profile: ProfileData, *frames: int) -> int:
        """`frames` share an address, and the innermost is first."""
        function = profile.frames.function[frames[0]]
        kind, module = profile.functions.kind[function], profile.functions.module[function]
        frame_type, mapping, address = _FRAME_TYPES.get(kind, ""), 0, 0
        if kind not in (Kind.PYTHON, Kind.MARKER):
            address = max(int(profile.frames.address[frames[0]]), 0)
            mapping = self._mapping(profile, module, address)
            if profile.modules.name[module].startswith(_KERNEL):
                frame_type = "kernel"
        lines = tuple(
            (self._function(profile, frame), max(int(profile.frames.line[frame]), 0))
            for frame in frames
        )
        return self._locations.index(
            (mapping, address, lines, frame_type),
            mapping_index=mapping,
            address=address,
            lines=[{"function_index": index, "line": line} for index, line in lines],
            attribute_indices=self.attributes({"profile.frame.type": frame_type}),
        )

    def _function(self, profile: ProfileData, frame: int) -> int:
        code = code_of(profile, frame)
        name, file = self.text(code.function or "[unknown]"), self.text(code.file)
        return self._functions.index(
            (name, file, code.first_line),
            name_strindex=name,
            filename_strindex=file,
            start_line=code.first_line,
        )

    def _mapping(self, profile: ProfileData, module: int, address: int) -> int:
        """Addresses are the binary's own, so it stands at 0, and reaches past the highest."""
        modules = profile.modules
        file = self.text(modules.path[module] or modules.name[module])
        identity = modules.identity[module] or ""
        build_id = identity if re.fullmatch("[0-9a-f]+", identity) else ""
        attributes = self.attributes(
            {
                "process.executable.build_id.gnu": build_id,
                "pprof.mapping.has_functions": True,
            }
        )
        index = self._mappings.index(
            (file, attributes), filename_strindex=file, attribute_indices=attributes
        )
        mapping = self._mappings.rows[index]
        mapping.memory_limit = max(mapping.memory_limit, address + 1)
        return index


def _is_inlined(profile: ProfileData, costs: Costs) -> Array:
    """For each node, whether it was inlined into its parent. The real one may be hidden."""
    frames, own, above = profile.frames, costs.frame, costs.frame[costs.tree.parent]
    module = profile.functions.module[frames.function]
    result: Array = (
        (costs.tree.parent != NONE)
        & (frames.inline_depth[own] > np.maximum(frames.inline_depth[above], 0))
        & (frames.address[own] == frames.address[above])
        & (module[own] == module[above])
    )
    return result
