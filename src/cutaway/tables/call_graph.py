"""The one place where views learn whether a profile has stacks."""

from cutaway.model.profile import ProfileData
from cutaway.query.selection import Selection
from cutaway.tables.stack_graph import StackGraph
from cutaway.tables.stackless_graph import StacklessGraph


def graph_kind(profile: ProfileData) -> type[StackGraph]:
    return StackGraph if profile.run.has_stacks else StacklessGraph


def call_graph(selection: Selection) -> StackGraph:
    return graph_kind(selection.recorded)(selection)
