"""Formatting of table cells: exact for programs, and escaped for terminals and spreadsheets."""

from collections.abc import Callable

from placement.cli.terminal import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def for_format(name: str) -> Callable[[object], object]:
    """Return the function that prepares a cell for the output format with this name."""
    if name in ("json", "yaml"):
        return lambda value: value
    return _for_spreadsheet if name == "csv" else _for_terminal


def _for_terminal(value: object) -> object:
    return value if isinstance(value, int | float) else printable(_text(value))


def _for_spreadsheet(value: object) -> object:
    """Return the cell with a quote before what could be run as a formula (CSV injection)."""
    shown = _for_terminal(value)
    is_formula = isinstance(shown, str) and shown.lstrip().startswith(_FORMULA_STARTS)
    return f"'{shown}" if is_formula else shown


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key} ({_text(each)})" if isinstance(each, dict) else f"{key}={_text(each)}"
            for key, each in value.items()
        )
    if isinstance(value, list):
        nested = any(isinstance(each, dict | list) for each in value)
        return ("; " if nested else ", ").join(map(_text, value))
    return "" if value is None else str(value)
