"""`cutaway doctor`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from cutaway.model.text import printable
from cutaway.model.units import Unit, format_value
from cutaway.unfinished import SPARE_POINTER, sweep_leftovers

if TYPE_CHECKING:
    from cutaway.recorder.doctor import Finding


def _leftovers() -> Iterator["Finding"]:
    from cutaway.recorder.doctor import Finding

    for each in sweep_leftovers():
        report = f"`cutaway report {shlex.quote(str(each.output or each.folder / SPARE_POINTER))}`"
        yield Finding(
            "Unfinished",
            f"a killed recorder left {format_value(each.disk_bytes, Unit.BYTES)} in {each.folder}",
            f"{report} finishes the recording, and frees that."
            if each.output
            else f"{report} reads it. It is deleted a day after its last change.",
        )


@click.command(short_help="Show what can be recorded here, and what unlocks the rest.")
def doctor() -> None:
    """Show what this machine and user can record, and the step that unlocks the rest."""
    from cutaway.recorder.doctor import examine

    for subject, detail, remedy in (*examine(), *_leftovers()):
        print(f"{'!' if remedy else 'ok':3}{subject:16}{printable(detail)}")
        if remedy:
            print(f"{'':19}{printable(remedy)}")
