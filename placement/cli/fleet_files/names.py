"""Saying many hosts, and their children, in few words."""

import re

from placement.model import hostlists
from placement.model.applying import HOST
from placement.model.errors import Invalid


def is_listable(name: str) -> bool:
    """Whether a host list can hold it."""
    try:
        return hostlists.expand(name, most=1) == [name]
    except Invalid:
        return False


def folded(hosts: list[str]) -> str:
    """A host list for names that are listable."""
    from ClusterShell.NodeSet import NodeSetError

    if len(hosts) == 1:
        return hosts[0]
    try:
        short = hostlists.fold(hosts)
        if set(hostlists.expand(short, len(hosts))) == set(hosts):
            return short
    except (Invalid, NodeSetError):
        pass  # ClusterShell reads a few odd names otherwise than the service does
    return ",".join(hosts)


def template(name: str, host: str) -> str:
    """A child's name, with a variable for the host's."""
    before, found, after = (part.replace("$", "$$") for part in name.partition(host))
    variable = f"${{{HOST}}}" if re.match(r"\w", after) else f"${HOST}"
    return before + variable + after if found else before
