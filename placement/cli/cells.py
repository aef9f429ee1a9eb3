"""A value as each output format shows it: exact for programs, and harmless for people."""

from collections.abc import Callable

from placement.cli.terminal import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def for_format(name: str) -> Callable[[object], object]:
    if name in ("json", "yaml"):
        return lambda value: value
    return _for_spreadsheet if name == "csv" else _for_terminal


def _for_terminal(value: object) -> object:
    return value if isinstance(value, int | float) else printable(_text(value))


def _for_spreadsheet(value: object) -> object:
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
