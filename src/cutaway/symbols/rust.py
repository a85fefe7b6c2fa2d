"""Whether a binary has Rust's standard library in it, which shows even when it is stripped."""

import mmap
from contextlib import suppress


def is_built_from_rust(path: str) -> bool:
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(b"RUST_BACKTRACE") >= 0
    return False
