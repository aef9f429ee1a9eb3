"""A reader's place in the log."""

import re
from typing import NamedTuple

from placement.model.errors import Invalid

_TEXT = re.compile("-".join(["([0-9a-f]{1,15})"] * 3))


class Cursor(NamedTuple):
    position: int = 0  # of the last event that the reader has passed
    time: int = 0  # of that event. A restored database gives its position to another.
    # How far the log was trimmed, if past `position`. Only changes of traits are left there.
    trimmed: int = 0

    def __str__(self) -> str:
        return "-".join(f"{each:x}" for each in self)

    @classmethod
    def parse(cls, text: str, key: str) -> "Cursor":
        if not (match := _TEXT.fullmatch(text.strip())):
            raise Invalid(f"{key}: {text!r} is not the `cursor` of an answer or of an event.")
        return cls(*(int(each, 16) for each in match.groups()))
