"""A large JSON body, sent in pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# Small enough that its memory is reused, where one buffer of megabytes would be mapped anew.
_CHUNK_BYTES = 120_000


@dataclass(frozen=True, slots=True)
class Spliced:
    sections: Sequence[bytes | list[bytes]]  # a list's items go with commas between them

    @property
    def length(self) -> int:
        return sum(
            len(each) if isinstance(each, bytes) else sum(map(len, each)) + max(len(each) - 1, 0)
            for each in self.sections
        )

    def __iter__(self) -> Iterator[bytes]:
        waiting = b""
        for section in self.sections:
            if isinstance(section, bytes):
                waiting += section
                continue
            step = max(1, _CHUNK_BYTES * len(section) // (sum(map(len, section)) or 1))
            for start in range(0, len(section), step):
                if start:
                    yield waiting
                    waiting = b",".join([b"", *section[start : start + step]])
                else:
                    waiting += b",".join(section[:step])
        yield waiting
