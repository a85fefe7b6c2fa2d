"""From what the user calls a store to its place."""

import os
import re
from pathlib import Path

from cutaway.fleet.places import Folder, Place
from cutaway.model.errors import CutawayError

_URL = re.compile(r"(?P<scheme>[a-zA-Z][\w+.:-]*)://(?P<rest>.*)", re.DOTALL)


def place_named(name: str | os.PathLike[str]) -> Place:
    """It contacts nothing."""
    if not (url := _URL.fullmatch(os.fspath(name))):
        return Folder(Path(name))
    if url["scheme"].lower() != "s3":
        raise CutawayError(
            f"a store cannot be at {url['scheme']}://; give a folder, or s3://BUCKET/FOLDER"
        )
    from cutaway.fleet.bucket import Bucket

    return Bucket.named(url["rest"])
