"""Taking over what an agent of the first release stored, at its host's first report.

That agent wrote through the single routes and left no record. Its hosts are known by the name on
their last heartbeat, and its providers by their own names.
"""

from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from placement.db.tables import provider_states, providers, reports
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.reports import (
    REPORTER_PREFIX,
    ClassRecord,
    Record,
    ReportedExport,
    ReportedProvider,
    Stage,
)
from placement.model.fleet import hardware
from placement.model.fleet.cpus import PCPU
from placement.service.provider_side import states
from placement.service.provider_side.reporting import export_lookup
from placement.service.provider_side.reporting.stored import Stored, load_roots

_PREFIX = "machine-"  # the rest of a machine's name was what it is today
_IS_LEFT = (
    sa.select(provider_states.c.reporter.startswith(_PREFIX))
    .select_from(providers.join(provider_states).outerjoin(reports))
    .where(providers.c.uuid == sa.bindparam("uuid"), reports.c.record.is_(None))
)


def left_host(root: Stored) -> bool:
    """Return True if that agent stored the host, and no report has taken it over."""
    return root.record is None and (root.reporter or "").startswith(_PREFIX)


def end_heartbeat(connection: sa.Connection, root: Stored, reporter: str) -> None:
    """Delete the heartbeat that the reporter's own machine left, which would refuse its report."""
    if left_host(root) and root.reporter == _PREFIX + reporter.removeprefix(REPORTER_PREFIX):
        states.stop_monitoring(connection, root.uuid)


def stop_monitoring(connection: sa.Connection, uuid: str) -> None:
    """Delete a provider's heartbeat, but keep the sign that its host is still to be taken over."""
    is_left = connection.scalar(_IS_LEFT, {"uuid": uuid})
    states.stop_monitoring(connection, uuid, _PREFIX if is_left else None)


def made_provider(old: Stored, host: str) -> bool:
    """Return True if a provider has a name and a uuid that the host's agent could have given."""
    is_of_host = old.name.partition(":")[0] == host and old.uuid == uuid_of(old.name)
    return is_of_host and hardware.locate(old.name) != hardware.NOWHERE


def was_accelerator(old: Stored, new: ReportedProvider) -> bool:
    """Return True if `old` is this GPU, which was taken for an accelerator by its PCI class."""
    former_name = new.name.replace(":gpu:", ":accelerator:")
    return old.uuid == uuid_of(former_name) and new.traits <= old.traits


def record_of(old: Stored) -> Record:
    """Return a record of all that the agent could have reported of a provider."""
    reserved = {
        PCPU: len(old.cpus.reserved),
        hardware.MEMORY_MB: hardware.huge_pages_mb(
            {name: each.total for name, each in old.inventories.items()}
        ),
    }
    classes = {
        name: ClassRecord(
            Stage.REPORTED,
            each.total,
            reserved.get(name, 0),
            replace(each, total=0, reserved=max(0, each.reserved - reserved.get(name, 0))),
        )
        for name, each in old.inventories.items()
        if hardware.is_discovered_class(name) or (name == hardware.DISK_GB and not old.parent)
    }
    return Record(old.parent, classes, frozenset(filter(hardware.is_discovered_trait, old.traits)))


def mistaken_for(
    connection: sa.Connection, root: Stored, export: ReportedExport, own: Iterable[Stored]
) -> list[str]:
    """Return the uuids of the host's other exports that the agent did not tell from this one."""
    if root.record and root.record.export_sizes:
        return []
    others = export_lookup.namesakes(connection, export) - {each.id for each in own}
    namesakes = load_roots(connection, sorted(others))
    return [each.uuid for each in namesakes if each.export_aggregate in root.aggregates]
