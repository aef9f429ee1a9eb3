"""What the sample fleet answered to each example. `make api-ref` records it."""

import functools
from pathlib import Path
from typing import Any

import orjson

from placement.api.reference.examples import Example, all_examples

FILE = Path(__file__).with_name("answers.json")


@functools.cache
def recorded() -> dict[str, Any]:
    """Return the bodies of the answers, by the name of the example."""
    return dict(orjson.loads(FILE.read_bytes()))


def answer_to(example: Example) -> Any:
    """Return the body to show, or None if there is none."""
    return example.excerpt or recorded().get(example.name)


def newest_answer(route: str, status: int) -> Any:
    """Return a body that the route has given with this status, or None.

    It is of the newest microversion that any of the route's examples has.
    """
    found = [
        each for each in all_examples().values() if (each.route, each.status) == (route, status)
    ]
    return answer_to(max(found, key=lambda each: each.version)) if found else None
