"""Saying many hosts, and their children, in few words."""

import re
from collections import defaultdict

from placement.model import hostlists
from placement.model.applying import HOST
from placement.model.errors import Invalid

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")


def is_listable(name: str) -> bool:
    """Whether a host list can hold it."""
    try:
        return hostlists.expand(name, most=1) == [name]
    except Invalid:
        return False


def folded(hosts: list[str]) -> str:
    """A host list for listable names. Only the last number folds: all of them takes seconds."""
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
    """A child's name, with a variable for the host's."""
    before, found, after = (part.replace("$", "$$") for part in name.partition(host))
    variable = f"${{{HOST}}}" if re.match(r"\w", after) else f"${HOST}"
    return before + variable + after if found else before
