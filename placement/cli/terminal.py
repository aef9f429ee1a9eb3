"""Escaping text for a terminal, and progress bars."""

from collections.abc import Generator, Iterable
from typing import TextIO, TypeVar

T = TypeVar("T")


def printable(text: str) -> str:
    """Return `text` with control characters escaped. Names and server messages may contain them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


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
