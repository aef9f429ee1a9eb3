"""Writing the service's pools, trees and topology as a fleet file.

The lines are laid out here, since PyYAML takes many seconds over thousands of hosts. PyYAML still
quotes and escapes each value.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from placement.cli.fleet_files import names
from placement.cli.fleet_files.reading import POOL_KEYS
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.pools import NO_POOL, aggregate_of
from placement.model.fleet.providers import INVENTORY_FIELDS, Inventory
from placement.model.fleet.states import MISSING
from placement.model.names import COMPUTE_STATUS_DISABLED

Json = Mapping[str, Any]

_DEFAULTS = {key: getattr(Inventory(0), key) for key in INVENTORY_FIELDS}
# Defaults that concern only kubelets.
_UNSAID = [(key, NO_POOL.settings[key]) for key in ("memory_manager_policy", "topology_scope")]
_UNLIMITED_WIDTH = 2**30


def fleet_file(
    pools: Iterable[Json], trees: Iterable[Json], topology: Json | None = None, *, uuids: bool
) -> str:
    """Return the text of a fleet file, with identical hosts folded into one entry.

    With `uuids`, it keeps each uuid that does not derive from the provider's name.
    """
    pool_lines = []
    for pool in pools:
        pool_lines.append(f"  {_yaml_scalar(pool['name'])}:")
        pool_lines += _pool_settings(pool)
    # Hosts are identical when all that follows their name reads the same.
    alike: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for tree in trees:
        host = tree["name"]
        alike[_body(tree, uuids), None if names.is_listable(host) else host].append(host)
    tree_lines = [
        f"  - {'hosts' if hosts[1:] else 'name'}: {_yaml_scalar(names.folded(hosts))}\n{body}"
        for (body, _), hosts in alike.items()
    ]
    pools_key = "pools:" if pool_lines else "pools: {}"
    trees_key = "trees:" if tree_lines else "trees: []"
    return "\n".join([pools_key, *pool_lines, trees_key, *tree_lines, *_topology(topology), ""])


def _topology(topology: Json | None) -> Iterator[str]:
    """Yield the map's lines. No map gives none, or the file would delete one that is set later."""
    if not (topology and topology["levels"]):
        return
    yield from ("topology:", f"  levels: {_yaml_names(topology['levels'])}", "  domains:")
    for domain in topology["domains"]:
        yield f"    - path: {_yaml_names(domain['path'])}"
        yield f"      hosts: {_yaml_scalar(domain['hosts'])}"


def _yaml_names(printable: list[str]) -> str:
    """Return a list on one line. There, a comma or a bracket in a name needs quotes too."""
    listed: str = yaml.dump(
        printable,
        Dumper=yaml.CSafeDumper,
        default_flow_style=True,
        allow_unicode=True,
        width=_UNLIMITED_WIDTH,
    )
    return listed.removesuffix("\n")


def _pool_settings(pool: Json) -> Iterator[str]:
    for key in POOL_KEYS:
        if not (value := pool.get(key)) or (key, value) in _UNSAID:
            continue
        is_list = isinstance(value, list)
        yield f"    {key}: " + (f"[{', '.join(value)}]" if is_list else _yaml_scalar(value))


def _body(tree: Json, uuids: bool) -> str:
    """Return the YAML of a tree without its root's name, so that identical hosts compare equal."""
    children = defaultdict(list)
    for provider in tree["providers"]:
        children[provider["parent_provider_uuid"]].append(provider)
    lines = []

    def describe(provider: Json, indent: str, implied: str | None = None) -> None:
        if uuids and provider["uuid"] != uuid_of(provider["name"]):
            lines.append(f"{indent}uuid: {provider['uuid']}")
        lines.extend(indent + line for line in _contents(provider, implied))
        below = {names.template(c["name"], tree["name"]): c for c in children[provider["uuid"]]}
        if below:
            lines.append(f"{indent}children:")
        for name in sorted(below):
            lines.append(f"{indent}  - name: {_yaml_scalar(name)}")
            describe(below[name], indent + "    ")

    describe(children[None][0], "    ", tree["pool"] and aggregate_of(tree["pool"]))
    return "\n".join(lines)


def _contents(provider: Json, implied_aggregate: str | None) -> Iterator[str]:
    """Yield one provider's lines, leaving out the aggregate that its pool implies."""
    status = provider["status"]
    # A file cannot say that hardware is gone, so in a new service it would be on offer.
    is_present = status["state"] != MISSING
    if is_present:
        offered = {
            k: each for k, each in provider["inventories"].items() if not _is_withdrawn(each)
        }
        yield "inventories:" if offered else "inventories: {}"
        for name, fields in sorted(offered.items()):
            yield f"  {name}: {_inventory(*[fields[key] for key in INVENTORY_FIELDS])}"
    # That trait says what is happening now, and a file outlasts it.
    yield f"traits: [{', '.join(sorted(set(provider['traits']) - {COMPUTE_STATUS_DISABLED}))}]"
    yield f"aggregates: [{', '.join(sorted(set(provider['aggregates']) - {implied_aggregate}))}]"
    if is_present and (cpus := provider["cpus"]) and cpus["cores"]:
        yield "cpus:"
        online = (
            [cpu for cpu in core if cpu not in cpus.get("offline", ())] for core in cpus["cores"]
        )
        yield f"  cores: {list(filter(None, online))}"
        yield f"  reserved: {cpus['reserved']}"
    if status["reason"] or not status["enabled"]:
        yield f"enabled: {_yaml_scalar(status['enabled'])}"
    if status.get("disabled_for", ())[1:]:
        yield "reason:"
        yield from (f"  - {_yaml_scalar(each)}" for each in status["disabled_for"])
    elif status["reason"]:
        yield f"reason: {_yaml_scalar(status['reason'])}"


def _is_withdrawn(fields: Json) -> bool:
    return (
        not fields["capacity"]
        and Inventory(**{k: fields[k] for k in INVENTORY_FIELDS}).capacity > 0
    )


@functools.lru_cache(maxsize=4096)
def _inventory(*values: float) -> str:
    """Return an inventory as its bare total, or as a mapping if other fields are not defaults."""
    given = [(k, v) for k, v in zip(INVENTORY_FIELDS, values, strict=True) if v != _DEFAULTS[k]]
    if given[1:]:
        return "{" + ", ".join(f"{key}: {value}" for key, value in given) + "}"
    return str(values[0])


@functools.lru_cache(maxsize=4096)
def _yaml_scalar(value: str | bool) -> str:
    """Return `value` as one line of YAML, quoted where needed, with control characters escaped."""
    is_plain = str(value).isprintable()
    listed: str = yaml.dump(
        [value],
        Dumper=yaml.CSafeDumper,
        default_style=None if is_plain else '"',
        allow_unicode=is_plain,
        width=_UNLIMITED_WIDTH,
    )
    return listed.removeprefix("- ").removesuffix("\n")
