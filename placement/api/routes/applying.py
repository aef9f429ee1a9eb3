"""POST /fleet/apply: the handler, and the expansion of its body into pools and providers."""

import dataclasses
import re
from collections.abc import Iterator
from string import Template

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import Json, Reply, Routes
from placement.api.routes import inventories
from placement.api.schemas import bodies
from placement.api.schemas.extended import Fleet
from placement.api.schemas.fields import Text
from placement.model.descriptions import hostlists
from placement.model.descriptions.applying import (
    HOST,
    Contents,
    Cpus,
    PoolSpec,
    ProviderSpec,
    Stated,
    error_context,
)
from placement.model.descriptions.pools import Pool
from placement.model.descriptions.topology import Topology
from placement.model.errors import Invalid, LimitExceeded
from placement.model.fleet.states import Switch
from placement.model.names import MAX_PROVIDER_NAME_LENGTH
from placement.service.provider_side.applying import transaction
from placement.service.provider_side.applying.transaction import Description

route = Routes()

# A tree is copied for each host in its host list, so a small body can describe a great deal.
_MAX_PROVIDERS = 250_000
_MAX_ITEMS = 5_000_000
_NAME = Text(1, MAX_PROVIDER_NAME_LENGTH)


@route("POST /fleet/apply", "placement:fleet:apply", extension=extensions.APPLY, body=Nested(Fleet))
def apply_fleet(call: Call) -> Reply:
    """Make pools, trees and the topology match a description, all of them or none."""
    body = call.body()
    pools, trees = list(_parse_pools(body)), _parse_trees(call, body)
    options = {key: body.get(key, False) for key in ("dry_run", "prune")}
    wanted = Description(pools, trees, _parse_topology(call, body))
    try:
        outcome = call.write(transaction.apply, wanted, call.settings, **options)
    except transaction.DryRunRollback as rollback:
        outcome = rollback.outcome
    return Reply({key: [*map(dataclasses.asdict, each)] for key, each in outcome._asdict().items()})


def _parse_pools(body: Json) -> Iterator[PoolSpec]:
    for name, fields in body.get("pools", {}).items():
        with error_context(f"pools.{name}"):
            pool = Pool.of_settings(name, fields)
        yield PoolSpec(pool, frozenset(fields))


def _parse_topology(call: Call, body: Json) -> Topology | None:
    if "topology" not in body:
        return None
    topology = Topology.of_fields(body["topology"])
    topology.domain_by_host(call.settings.limits.max_hosts, "topology.")
    return topology


def _parse_trees(call: Call, body: Json) -> list[ProviderSpec]:
    """Return every provider that the body describes, with parents before their children."""
    described: dict[str, ProviderSpec] = {}
    uuids: set[str | None] = set()
    max_hosts, host_count, items = call.settings.limits.max_hosts, 0, 0
    for index, tree in enumerate(body.get("trees", ())):
        place = f"trees.{index}"
        hosts = _hosts(tree, place, max_hosts)
        descendants = tree.get("descendants", [])
        if "hosts" in tree:
            descendants = [
                each | {"name": _qualified_by_host(each["name"], hosts[0])} for each in descendants
            ]
        members = {place: tree}
        members |= {f"{place}.descendants.{at}": each for at, each in enumerate(descendants)}
        host_count += len(hosts)
        items += len(hosts) * sum(map(_item_count, members.values()))
        with error_context(place):
            if host_count > max_hosts:
                raise LimitExceeded("The trees name too many hosts", "max_hosts", max_hosts)
            _check_size(len(described) + len(hosts) * len(members), items)
        said = {at: (_contents(call, each, at), _stated(each)) for at, each in members.items()}
        for host in hosts:
            for each in _providers_of(host, members, said):
                if each.name in described:
                    hint = f" Put ${HOST} in a child's name." if each.parent else ""
                    raise Invalid(f"{each.name} is described twice.{hint}").at(each.place)
                if each.uuid and each.uuid in uuids:
                    raise Invalid(f"two providers would have {each.uuid}.").at(f"{each.place}.uuid")
                described[each.name] = each
                uuids.add(each.uuid)
    return list(described.values())


def _hosts(tree: Json, place: str, max_hosts: int) -> list[str]:
    """Return the names of the roots that one entry of `trees` stands for."""
    if ("name" in tree) == ("hosts" in tree):
        raise Invalid("a tree needs either a name or hosts, and not both.").at(place)
    with error_context(f"{place}.hosts"):
        return [tree["name"]] if "name" in tree else hostlists.expand(tree["hosts"], max_hosts)


def _item_count(fields: Json) -> int:
    """Return how many inventories, traits, aggregates and CPUs a provider's entry lists."""
    listed = [fields.get(part, ()) for part in ("inventories", "traits", "aggregates")]
    return sum(map(len, [*listed, *fields.get("cpus", {}).get("cores", ())]))


def _check_size(providers: int, items: int) -> None:
    if providers > _MAX_PROVIDERS or items > _MAX_ITEMS:
        raise Invalid(
            f"One request may describe {_MAX_PROVIDERS:,} providers, with {_MAX_ITEMS:,} "
            "inventories, traits, aggregates and CPUs in all. Apply the fleet in parts."
        )


def _contents(call: Call, fields: Json, place: str) -> Contents:
    """Return what a provider's entry says it has. A part that is left out is None."""
    contents = Contents()
    if "inventories" in fields:
        by_class = {}
        for name, values in fields["inventories"].items():
            with error_context(f"{place}.inventories.{name}"):
                by_class[name] = inventories.parse(call, name, values)
        contents = Contents(frozenset(by_class.items()))
    ids, status = fields.get("cpus"), fields.get("status")
    return dataclasses.replace(
        contents,
        traits=frozenset(fields["traits"]) if "traits" in fields else None,
        aggregates=frozenset(fields["aggregates"]) if "aggregates" in fields else None,
        cpus=Cpus.of_cores(ids["cores"], ids.get("reserved", ())) if ids else None,
        status=_switch(status, f"{place}.status") if status else None,
    )


def _switch(status: Json, place: str) -> Switch:
    switch = Switch()
    with error_context(place):
        if "disabled_for" in status and (status["enabled"] or status.get("reason")):
            raise Invalid("a list of reasons goes with enabled: false, and with no other reason.")
        for reason in status.get("disabled_for", [status.get("reason")]):
            switch = switch.set(status["enabled"], reason)
    return switch


def _stated(fields: Json) -> Stated:
    by_class = fields.get("inventories", {})
    return frozenset((name, field) for name, given in by_class.items() for field in given)


def _providers_of(
    host: str, members: dict[str, Json], said: dict[str, tuple[Contents, Stated]]
) -> list[ProviderSpec]:
    """Return one host's providers. Both maps are keyed by place in the body, root first."""
    (place, tree), *descendants = members.items()
    root = ProviderSpec(place, host, host, None, 1, tree.get("uuid"), *said[place])
    built: list[ProviderSpec] = []
    for place, fields in descendants:
        if fields.get("parent", -1) >= len(built):
            raise Invalid("must be the index of an earlier descendant.").at(f"{place}.parent")
        parent = built[fields["parent"]] if "parent" in fields else root
        name, uuid = _child_name(fields["name"], host, f"{place}.name"), fields.get("uuid")
        built.append(
            ProviderSpec(place, name, host, parent.name, parent.depth + 1, uuid, *said[place])
        )
    return [root, *built]


def _qualified_by_host(template: str, first_host: str) -> str:
    """Return the template with `$host:` in front, unless it already names a host.

    So under a host list, `numa0` stands for `$host:numa0`.
    """
    as_a_word = rf"(?<![^\W_]){re.escape(first_host)}(?![^\W_])"
    names_a_host = HOST in Template(template).get_identifiers() or re.search(as_a_word, template)
    return template if names_a_host else f"${HOST}:{template}"


def _child_name(template: str, host: str, place: str) -> str:
    """Return the template with the host's name filled in, checked as a provider's name."""
    try:
        name = Template(template).substitute({HOST: host})
    except (KeyError, ValueError):
        raise Invalid(
            f"in {template}, write ${HOST} or ${{{HOST}}} for the host's name, "
            "and $$ for a dollar sign."
        ).at(place) from None
    bodies.check(_NAME, name, place)
    return name
