"""An example as a command for a POSIX shell."""

import json
import shlex
from typing import Any
from urllib.parse import quote, urlencode

from placement.api import versions
from placement.api.http.keys import TOKEN_HEADER
from placement.api.reference.examples import Example
from placement.api.reference.sample_fleet import shifted

_WIDTH = 80


def command(example: Example, days: int) -> str:
    """Return the curl command, with the timestamps of its body `days` later."""
    endpoint = example.endpoint
    # Percent-encoding leaves nothing that a shell expands between double quotes.
    address = quote(example.path) + ("?" if example.query else "")
    address += urlencode(example.query, safe=":,")
    method = "" if endpoint.method == "GET" else f"-X {endpoint.method} "
    parts = [f'curl -sS {method}"$PLACEMENT_URL{address}"']
    if endpoint.rule:
        parts.append(f'-H "{TOKEN_HEADER}: $PLACEMENT_TOKEN"')
    parts.append(f"-H '{versions.HEADER}: {versions.SERVICE_TYPE} {example.version.number}'")
    if example.body is not None:
        body = pretty(shifted(example.body, days), "  ")
        parts += ["-H 'Content-Type: application/json'", f"-d {shlex.quote(body)}"]
    return " \\\n  ".join(parts)


def pretty(value: Any, indent: str = "", lead: int = 0) -> str:
    """Return JSON in which each part that fits stays on one line, after `lead` other characters."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(indent) + lead + len(flat) <= _WIDTH or not value or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, dict):
        items = [(f"{pretty(key)}: ", each) for key, each in value.items()]
    else:
        items = [("", each) for each in value]
    lines = ",\n".join(inner + key + pretty(each, inner, len(key)) for key, each in items)
    return f"{flat[0]}\n{lines}\n{indent}{flat[-1]}"
