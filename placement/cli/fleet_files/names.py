"""Shortening names: many hosts as one host list, and their children as one `$host` template."""

import re
from collections import defaultdict

from placement.model.descriptions import hostlists
from placement.model.descriptions.applying import HOST
from placement.model.errors import Invalid

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")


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
    terms, numbers = [], defaultdict(list)
    for host in hosts:
        if match := _LAST_NUMBER.fullmatch(host):
            numbers[match[1], match[3]].append(f"n{match[2]}")
        else:
            terms.append(host)
    for (before, after), alike in numbers.items():
        ranges = hostlists.fold(alike) if alike[1:] else alike[0]
        terms.append(before + ranges.removeprefix("n") + after)
    return ",".join(sorted(terms))


def template(name: str, host: str) -> str:
    """Return a child's name as a string.Template, with `$host` in place of the host's name."""
    before, found, after = (part.replace("$", "$$") for part in name.partition(host))
    variable = f"${{{HOST}}}" if re.match(r"\w", after) else f"${HOST}"
    return before + variable + after if found else before
