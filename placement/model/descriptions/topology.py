"""The topology: the map of which hosts lie in which racks, blocks or switches.

It has *levels*, from the widest down. A *domain* is one place of a level, and is written as its
path from the top: `b1`, or `b1/r1`. Only the lowest domains list hosts.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from placement.model.descriptions import hostlists
from placement.model.descriptions.applying import error_context
from placement.model.errors import Invalid, LimitExceeded, UnknownName, listed
from placement.model.names import MAX_NAME_LENGTH

SEPARATOR = "/"
MOST_LEVELS = 8
MAX_LEVEL_LENGTH = 64


class Domain(NamedTuple):
    """A domain of the lowest level."""

    path: tuple[str, ...]
    hosts: str  # a host list

    @property
    def name(self) -> str:
        return SEPARATOR.join(self.path)


class Topology(NamedTuple):
    """The whole map. Without levels, the fleet has none."""

    levels: tuple[str, ...] = ()
    domains: tuple[Domain, ...] = ()

    @classmethod
    def of_fields(cls, fields: Mapping[str, Any]) -> "Topology":
        domains = (Domain(tuple(each["path"]), each["hosts"]) for each in fields["domains"])
        return cls(tuple(fields["levels"]), tuple(domains))

    def fields(self) -> dict[str, Any]:
        """Return the body of PUT /topology."""
        domains = [{"path": list(each.path), "hosts": each.hosts} for each in self.domains]
        return {"levels": list(self.levels), "domains": domains}

    def domain_by_host(self, max_hosts: int, prefix: str = "") -> dict[str, str]:
        """Return each host's lowest domain, or raise Invalid at the field that is at fault.

        The path of that field starts with `prefix`.
        """
        with error_context(f"{prefix}levels"):
            self._check_levels()
        found: dict[str, str] = {}
        paths: set[tuple[str, ...]] = set()
        for number, domain in enumerate(self.domains):
            with error_context(f"{prefix}domains.{number}.path"):
                self._check_path(domain)
                if domain.path in paths:
                    raise Invalid(f"{domain.name} is given twice. Give it one host list.")
            paths.add(domain.path)
            with error_context(f"{prefix}domains.{number}.hosts"):
                hosts = hostlists.expand(domain.hosts, max_hosts)
                if twice := next(filter(found.__contains__, hosts), None):
                    raise Invalid(
                        f"{twice} is in both {found[twice]} and {domain.name}, and a host can be "
                        f"in only one {self.levels[-1]}."
                    )
                found |= dict.fromkeys(hosts, domain.name)
                if len(found) > max_hosts:
                    raise LimitExceeded("The topology names too many hosts", "max_hosts", max_hosts)
        return found

    def hosts_of(self, domain: str) -> str:
        """Return the host list of a domain of any level, or raise UnknownName."""
        if not (lists := [each.hosts for each in self.domains if lies_in(each.name, domain)]):
            raise no_such_domain(domain, (each.name for each in self.domains))
        return ",".join(lists)

    def _check_levels(self) -> None:
        if len(self.levels) > MOST_LEVELS:
            raise Invalid(f"a topology has {MOST_LEVELS} at most, not {len(self.levels)}.")
        if bool(self.levels) != bool(self.domains):
            raise Invalid("give both levels and domains, or neither to have no topology.")
        for level in self.levels:
            _check_name(level)
            if len(level) > MAX_LEVEL_LENGTH:
                raise Invalid(f"a level's name has {MAX_LEVEL_LENGTH} characters at most.")
            if self.levels.count(level) > 1:
                raise Invalid(f"{level} is given twice.")

    def _check_path(self, domain: Domain) -> None:
        if len(domain.path) != len(self.levels):
            raise Invalid(
                f"{domain.name or 'it'} needs one name for each level: {', '.join(self.levels)}."
            )
        for name in domain.path:
            _check_name(name)
            if SEPARATOR in name:
                raise Invalid(f"{name!r} has a {SEPARATOR}, which separates a path's names.")
        if len(domain.name) > MAX_NAME_LENGTH:
            raise Invalid(f"a path has {MAX_NAME_LENGTH} characters at most, with its slashes.")


def lies_in(domain: str, other: str) -> bool:
    """Return whether a domain is the other one, or is beneath it."""
    return domain == other or domain.startswith(other + SEPARATOR)


def lineage(domain: str) -> Iterator[str]:
    """Yield the domains above one, from the top, and then itself."""
    path = domain.split(SEPARATOR)
    return (SEPARATOR.join(path[: depth + 1]) for depth in range(len(path)))


def no_such_domain(domain: str, lowest: Iterable[str]) -> UnknownName:
    """Return the error, with the domains that may be meant among those in and above `lowest`."""
    every, ending = {each for name in lowest for each in lineage(name)}, domain.strip(SEPARATOR)
    advice = "The fleet has no topology." * (not every)
    if meant := [e for e in every if f"/{e}".casefold().endswith(f"/{ending}".casefold())]:
        advice = f"Write its path from the top, in its own case: {listed(meant)}."
    return UnknownName("domain", [domain], "domain", advice)


def _check_name(name: str) -> None:
    if not (name and name.isprintable() and name == name.strip()):
        raise Invalid(
            f"{name[:80]!r} is not a name: it is empty, has a control character, or begins or "
            "ends with a space."
        )
