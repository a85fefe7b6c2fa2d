"""`--mine`: the user's code by name, in place of what its place on disk suggests."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup
from cutaway.model.profile import Kind, ProfileData, Role
from cutaway.symbols.paths import is_standard_file
from cutaway.symbols.runtimes import is_native_runtime


def with_mine(profile: ProfileData, options: Sequence[str]) -> ProfileData:
    """Each option holds patterns as for --include. With none, the profile stays as it is."""
    if not options:
        return profile
    functions = profile.functions
    is_ownable = np.isin(functions.role, [Role.USER, Role.LIBRARY]) & ~_is_nobodys(profile)
    rows = np.flatnonzero(is_ownable)
    names = [_names_of(profile, row) for row in rows.tolist()]
    role = functions.role.copy()
    role[rows] = Role.LIBRARY.value
    warnings = [each for each in profile.run.warnings if not is_about_mine(each)]
    for pattern in (part.strip() for option in options for part in option.split(",")):
        matched = rows[_matching(pattern, names)]
        role[matched] = Role.USER.value
        if not len(matched):
            warnings.append(
                f"--mine {pattern} matches no recorded function outside a runtime's own library; "
                "`--view modules --by package` lists the names."
            )
    return replace(
        profile,
        functions=replace(functions, role=role),
        run=replace(profile.run, warnings=warnings),
    )


def is_about_mine(warning: str) -> bool:
    return warning.startswith("--mine ")


def _is_nobodys(profile: ProfileData) -> Array:
    """Markers, runtimes' libraries, and methods that a decorator wrote: nobody can edit those."""
    functions, modules = profile.functions, profile.modules
    sources = lookup(profile.sources.path, functions.source)
    is_python = functions.kind == Kind.PYTHON
    is_runtime = [
        is_standard_file(source or "") if in_python else is_native_runtime(name, binary, source)
        for in_python, name, binary, source in zip(
            is_python, functions.name, modules.name[functions.module], sources, strict=True
        )
    ]
    is_written_for_class = (
        is_python & (functions.source != NONE) & (sources != modules.path[functions.module])
    )
    result: Array = np.array(is_runtime, bool) | (functions.kind == Kind.MARKER)
    result |= modules.package[functions.module] == "python"
    return result if profile.run.is_imported else result | is_written_for_class


def _names_of(profile: ProfileData, function: int) -> list[str]:
    """Its dotted name from its package on, from its module on, and as it stands."""
    module = profile.functions.module[function]
    package, module_name = profile.modules.package[module], profile.modules.name[module]
    own = _dotted(profile.functions.name[function])
    in_module = own if own.startswith(f"{module_name}.") else f"{module_name}.{own}"
    is_python = profile.functions.kind[function] == Kind.PYTHON
    return [f"{package}.{in_module}", in_module, *([] if is_python else [own])]


def _matching(pattern: str, names: list[list[str]]) -> Array:
    """A pattern matches a run of whole parts. Where it can begin a name, it means only that:
    the user's `app` is not `flask.app`."""
    parts = ".*".join(map(re.escape, _dotted(pattern).split("*")))
    expression = re.compile(rf"(?<![^.]){parts}(?![^.(< ])")
    at_start = np.array([any(map(expression.match, each)) for each in names], bool)
    if at_start.any():
        return at_start
    return np.array([bool(expression.search(each[0])) for each in names], bool)


def _dotted(name: str) -> str:
    """C++ and Rust have `::` between parts, and Go `/`. Rust begins a trait's method with `<`."""
    return re.sub(r"^<(?=\w+::)", "", name).replace("::", ".").replace("/", ".")
