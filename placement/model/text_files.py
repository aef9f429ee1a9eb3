"""Reading a small file that a person has saved, such as placement.conf or a token file."""

import io
import json
import os
from pathlib import Path

from placement.model.errors import SetupError


class Unreadable(SetupError):
    """The system would not give a file's content."""


def read_text(path: str | Path, kind: str, encoding: str | None = None) -> str:
    """Return the text with Unix line ends, or raise SetupError. `kind` is such as "token file".

    Unless an `encoding` is given, it may be UTF-8, or UTF-16 as Windows saves it.
    """
    try:
        content = Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise Unreadable(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    try:
        text = content.decode(encoding or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{at(path, line)}: this is not UTF-8. Save the file as UTF-8.") from None
    return io.StringIO(text, newline=None).read()


def at(path: str | Path, line: int) -> str:
    return f"{path}, line {line}"
