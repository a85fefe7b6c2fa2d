"""`cutaway doctor`."""

import click

from cutaway.model.text import printable


@click.command(short_help="Show what can be recorded here, and what unlocks the rest.")
def doctor() -> None:
    """Show what this machine and user can record, and the step that unlocks the rest."""
    from cutaway.recorder.doctor import examine

    for subject, detail, remedy in examine():
        print(f"{'!' if remedy else 'ok':3}{subject:16}{printable(detail)}")
        if remedy:
            print(f"{'':19}{remedy}")
