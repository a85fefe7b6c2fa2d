"""The kinds of value in a column, and how people read them."""

from enum import StrEnum


class Unit(StrEnum):
    TEXT = "text"
    ID = "id"
    ADDRESS = "address"
    COUNT = "count"
    NANOSECONDS = "nanoseconds"
    TICKS = "ticks"
    """Of a clock whose rate a file does not give."""
    BYTES = "bytes"
    PERCENT = "percent"
    RATIO = "ratio"


def _scaled(amount: float, sizes: dict[str, float], smallest: str) -> str:
    for suffix, size in sizes.items():
        value = amount / size
        if abs(value) >= 0.9995:
            decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
            return f"{value:,.{decimals}f} {suffix}"
    return f"{amount:.0f} {smallest}" if amount else "0"


def format_time(nanoseconds: float) -> str:
    return _scaled(nanoseconds, {"s": 1e9, "ms": 1e6, "µs": 1e3}, "ns")


def format_bytes(count: float) -> str:
    return _scaled(count, {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3}, "B")


def format_value(value: str | float | None, unit: Unit) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    match unit:
        case Unit.NANOSECONDS:
            return format_time(value)
        case Unit.TICKS:
            return f"{value:,.0f} ticks"
        case Unit.BYTES:
            return format_bytes(value)
        case Unit.PERCENT:
            return f"{value:.1f}%"
        case Unit.RATIO:
            return f"{value:.2f}"
        case Unit.COUNT:
            return f"{value:,}"
    return str(value)
