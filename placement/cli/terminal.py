"""Escaping text for a terminal, and progress bars."""

import re
from collections.abc import Generator, Iterable
from typing import TextIO, TypeVar

T = TypeVar("T")
# Control characters, line separators, what reorders the text around it, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` with control characters escaped. Names and server messages may contain them."""
    return _UNSAFE.sub(lambda match: repr(match[0])[1:-1], text)


def one_line(text: object) -> str:
    """Return `text` as one printable line, with each run of white space as one space."""
    return printable(" ".join(str(text).split()))


def progress(items: Iterable[T], doing: str, stream: TextIO) -> Generator[T, None, None]:
    """Yield the items, with a progress bar that shows only on a terminal and is then erased."""
    if not stream.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    yield from track(items, doing, console=Console(file=stream), transient=True)
