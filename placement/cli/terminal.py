"""Text for a terminal."""

from collections.abc import Generator, Iterable
from typing import TextIO, TypeVar

T = TypeVar("T")


def printable(text: str) -> str:
    """Control characters are spelled out, since a name or a server's words may hold any."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def one_line(text: object) -> str:
    return printable(" ".join(str(text).split()))


def progress(items: Iterable[T], doing: str, stream: TextIO) -> Generator[T, None, None]:
    """The items, with a bar that shows only on a terminal and leaves no trace."""
    if not stream.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    yield from track(items, doing, console=Console(file=stream), transient=True)
