"""The programs of the corpus."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Program:
    file_name: str
    needs: str
    """The module that it imports, or its compiler."""
    compiler_flags: tuple[str, ...] = ()
    is_service: bool = False

    @property
    def source(self) -> Path:
        return Path(__file__).with_name("programs") / self.file_name


PROGRAMS = {
    "pandas": Program("pandas_job.py", "pandas"),
    "polars": Program("polars_job.py", "polars"),
    "sklearn": Program("sklearn_job.py", "sklearn"),
    "torch": Program("torch_job.py", "torch"),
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
