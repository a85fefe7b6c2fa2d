"""The few columns that a screen shows by default."""

from cutaway.views.selection import Selection


def ranking(selection: Selection, scope: str) -> str:
    return f"{scope}_{selection.measures[0].name}"


def brief_measures(selection: Selection, *scopes: str) -> list[str]:
    names = [ranking(selection, scope) for scope in scopes]
    return [column for name in names for column in (f"{name}_pct", name)] + [
        *selection.method.brief
    ]


def brief_group(selection: Selection) -> list[str]:
    split = selection.query.split
    return [f"{split}_id", f"{split}_name"] if split else []
