"""Formatting of table cells: exact for programs, and escaped for terminals and spreadsheets."""

from collections.abc import Callable

from placement.cli.terminal import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


class Nested(str):
    """The cell of a list or a dict. A narrow table shows its `lines` instead."""

    lines: list[str]


def for_format(name: str) -> Callable[[object], object]:
    """Return the function that prepares a cell for the output format with this name."""
    if name in ("json", "yaml"):
        return lambda value: value
    return {"csv": _for_spreadsheet, "table": _for_table}.get(name, _for_terminal)


def _for_table(value: object) -> object:
    if not isinstance(value, dict | list):
        return _for_terminal(value)
    cell = Nested(_for_terminal(value))
    cell.lines = [printable(line) for line in _lines(value)]
    return cell


def _lines(value: object) -> list[str]:
    """Return a line for each entry of a dict. In a list of several, each dict is numbered."""
    if isinstance(value, dict):
        return [_text({key: value[key]}) for key in sorted(value)]
    if not isinstance(value, list) or not any(isinstance(each, dict) for each in value):
        return [_text(value)]
    if len(value) == 1:
        return _lines(value[0])
    return [f"{number}: {line}" for number, each in enumerate(value, 1) for line in _lines(each)]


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
