"""Writes the files of api-ref/ into the folder that the one argument names."""

import sys
from pathlib import Path

import orjson

from placement.api.reference import document


def files() -> dict[str, bytes]:
    layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return {
        "openapi.json": orjson.dumps(document.openapi(), option=layout),
        "versions.md": document.history().encode(),
    }


if __name__ == "__main__":
    for name, content in files().items():
        Path(sys.argv[1], name).write_bytes(content)
