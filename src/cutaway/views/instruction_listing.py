"""The instructions of a recorded function."""

from cutaway.model.columnar import NONE
from cutaway.model.profile import Kind
from cutaway.query.selection import Selection
from cutaway.symbols import disassembly


def disassemble(selection: Selection, function: int) -> list[disassembly.Instruction]:
    profile = selection.profile
    functions, frames, module = (
        profile.functions,
        profile.frames,
        profile.functions.module[function],
    )
    if bytecode := functions.bytecode[function]:
        first_line, minor = (
            int(functions.first_line[function]),
            int(functions.python_minor[function]),
        )
        return disassembly.of_python(
            bytecode, functions.line_table[function] or b"", first_line, minor
        )
    if profile.run.slice_time and functions.kind[function] == Kind.PYTHON:
        selection.warnings.append(
            "A store has the bytecode of each slice's busiest functions only."
        )
        return []
    own = (frames.function == function) & (frames.code_start != NONE)
    places = sorted(zip(frames.code_start[own].tolist(), frames.address[own].tolist(), strict=True))
    path, identity = profile.modules.path[module], profile.modules.identity[module]
    if path and not identity and not profile.run.is_imported:
        selection.warnings.append("It was compiled in memory, so it is not disassembled.")
        return []
    listing = (
        disassembly.of_native(path, identity, functions.name[function], places)
        if places and path
        else None
    )
    if listing is None:
        selection.warnings.append(
            "The binary that ran is not on this machine, so it is not disassembled."
        )
    return listing or []
