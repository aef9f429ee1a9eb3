"""Reading the topology, and keeping a list to the hosts of one domain."""

from collections.abc import Iterable

import sqlalchemy as sa

from placement.db.search.domains import levels_of
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import Condition
from placement.db.tables import domain_hosts, domains
from placement.model.descriptions.topology import SEPARATOR, Domain, Topology, no_such_domain
from placement.model.requests.scheduling import Placement

_DOMAINS = sa.select(*domains.c["name", "hosts"]).order_by(domains.c.number)
_OF_HOSTS = sa.select(domain_hosts).where(domain_hosts.c.host.in_(KEYS))


def get(connection: sa.Connection) -> Topology:
    rows = connection.execute(_DOMAINS)
    listed = tuple(Domain(tuple(name.split(SEPARATOR)), hosts) for name, hosts in rows)
    return Topology(levels_of(connection), listed)


def hosts_in(connection: sa.Connection, domain: str) -> sa.Select[str]:
    """Return a SELECT of the names that a domain of any level lists, or raise UnknownName."""
    hosts = sa.select(domain_hosts.c.host).where(_lies_in(domain))
    if connection.scalar(hosts.limit(1)) is None:
        raise no_such_domain(domain, connection.scalars(sa.select(domains.c.name)))
    return hosts


def domains_of(connection: sa.Connection, hosts: Iterable[str]) -> dict[str, str]:
    """Return the lowest domain of each of the named hosts that is in one."""
    return dict(map(tuple, rows_for(connection, _OF_HOSTS, set(hosts))))


def with_domains(connection: sa.Connection, placements: Iterable[Placement]) -> list[Placement]:
    """Return the placements, each with the domain that its host's name is in now."""
    placements = list(placements)
    by_host = domains_of(connection, (each.host_name for each in placements))
    return [each._replace(domain=by_host.get(each.host_name)) for each in placements]


def _lies_in(domain: str) -> Condition:
    """Return the condition on `domain_hosts`, as a range of its index."""
    own, after_separator = domain_hosts.c.domain, chr(ord(SEPARATOR) + 1)
    is_beneath = (own > domain + SEPARATOR) & (own < domain + after_separator)
    return (own == domain) | is_beneath
