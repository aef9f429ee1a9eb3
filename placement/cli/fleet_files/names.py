"""Shortening names: many hosts as one host list, and their children as one `$host` template."""

import re

from placement.model.descriptions import hostlists
from placement.model.descriptions.applying import HOST
from placement.model.errors import Invalid


def is_listable(name: str) -> bool:
    """Return True if `name` can be written in a host list and read back unchanged."""
    try:
        return hostlists.expand(name, most=1) == [name]
    except Invalid:
        return False


def folded(hosts: list[str]) -> str:
    """Return a host list, such as `compute-[1-8]`, for names that are all listable.

    Only the last number in a name is folded into ranges, since folding all of them takes seconds.
    """
    numbers, terms = hostlists.by_last_number(hosts)
    for (before, after), alike in numbers.items():
        ranges = hostlists.fold([f"n{each}" for each in alike]) if alike[1:] else alike[0]
        terms.append(before + ranges.removeprefix("n") + after)
    return ",".join(sorted(terms))


def template(name: str, host: str) -> str:
    """Return a child's name as a string.Template, with `$host` in place of the host's name."""
    before, found, after = (part.replace("$", "$$") for part in name.partition(host))
    variable = f"${{{HOST}}}" if re.match(r"\w", after) else f"${HOST}"
    return before + variable + after if found else before
