"""Streaming of a large JSON body whose Content-Length is known in advance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

# Small enough that its memory is reused, where one buffer of megabytes would be mapped anew.
_CHUNK_BYTES = 120_000
_MIN_WRITE_BYTES = 16_000  # each piece costs a system call


@dataclass(frozen=True, slots=True)
class LazyText:
    """Text of a known length, which is rendered while the client reads what came before."""

    length: int
    pieces: Callable[[], Iterator[bytes]]


Section = bytes | list[bytes] | LazyText  # a list's items go with commas between them


@dataclass(frozen=True, slots=True)
class StreamedJson:
    """A JSON document in sections, which iterates as chunks fit to write to a socket."""

    sections: Sequence[Section]

    @property
    def length(self) -> int:
        return sum(map(_length, self.sections))

    def __iter__(self) -> Iterator[bytes]:
        buffer = b""
        for section in self.sections:
            for piece in _pieces(section):
                buffer += piece
                if len(buffer) >= _MIN_WRITE_BYTES:
                    yield buffer
                    buffer = b""
        yield buffer


def _length(section: Section) -> int:
    if isinstance(section, list):
        return sum(map(len, section)) + max(len(section) - 1, 0)
    return section.length if isinstance(section, LazyText) else len(section)


def _pieces(section: Section) -> Iterator[bytes]:
    """Yield a section's bytes, a list in pieces of about _CHUNK_BYTES."""
    if isinstance(section, bytes):
        yield section
    elif isinstance(section, LazyText):
        yield from section.pieces()
    elif section:
        step = max(1, _CHUNK_BYTES * len(section) // (_length(section) or 1))
        yield b",".join(section[:step])
        for start in range(step, len(section), step):
            yield b",".join([b"", *section[start : start + step]])
