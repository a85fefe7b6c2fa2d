"""The kinds of value in a column, and how people read them."""

from enum import StrEnum


class Unit(StrEnum):
    TEXT = "text"
    ID = "id"
    ADDRESS = "address"
    COUNT = "count"
    NANOSECONDS = "nanoseconds"
    PERCENT = "percent"


def format_time(nanoseconds: float) -> str:
    for suffix, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        value = nanoseconds / size
        if abs(value) >= 0.9995:
            decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
            return f"{value:,.{decimals}f} {suffix}"
    return f"{nanoseconds:.0f} ns" if nanoseconds else "0"


def format_value(value: str | float | None, unit: Unit) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    match unit:
        case Unit.NANOSECONDS:
            return format_time(value)
        case Unit.PERCENT:
            return f"{value:.1f}%"
        case Unit.COUNT:
            return f"{value:,}"
    return str(value)
