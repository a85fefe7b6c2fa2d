"""The programs of the corpus, and what Cutaway is known to miss in each."""

from dataclasses import dataclass
from pathlib import Path

from soak.first_screen import Check


@dataclass(frozen=True)
class Gap:
    """An expected failure. It excuses only these checks, and never a law or a changed result."""

    method: str
    missing: str
    checks: tuple[Check, ...] = (Check.LINE, Check.FIGURE)


@dataclass(frozen=True)
class Program:
    file_name: str
    needs: str
    """The module that it imports, or its compiler."""
    gaps: tuple[Gap, ...] = ()
    compiler_flags: tuple[str, ...] = ()
    is_service: bool = False

    @property
    def source(self) -> Path:
        return Path(__file__).with_name("programs") / self.file_name


_POOL = Gap("cpu", "a pool's work does not stand under the line that handed it over")

PROGRAMS = {
    "pandas": Program("pandas_job.py", "pandas"),
    "polars": Program("polars_job.py", "polars"),
    "sklearn": Program("sklearn_job.py", "sklearn"),
    "torch": Program("torch_job.py", "torch", (_POOL,)),
    "numba": Program("numba_job.py", "numba"),
    "fastapi": Program("fastapi_service.py", "fastapi", is_service=True),
    "flask": Program("flask_service.py", "flask", is_service=True),
    "gevent": Program("gevent_service.py", "gevent", is_service=True),
    "celery": Program("celery_worker.py", "celery"),
    "c++": Program(
        "cpp_job.cpp",
        "c++",
        compiler_flags=("-std=c++17", "-O2", "-g", "-pthread"),
    ),
    "rust": Program(
        "rust_job.rs",
        "rustc",
        compiler_flags=("--edition=2021", "-O", "-g"),
    ),
}
QUICK = ("pandas", "gevent", "rust")
