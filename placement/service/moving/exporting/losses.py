"""What OpenStack Placement cannot hold, and what an export makes of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql.availability import IS_MOVING, IS_PREEMPTIBLE
from placement.model.fleet.providers import in_single_precision
from placement.model.names import COMPUTE_STATUS_DISABLED, CUSTOM_FPGA_CONTEXT, FPGA_CONTEXT
from placement.service.moving.exporting.rows import IS_DOWN, IS_WITHDRAWN, Export

_INVENTORY_NAMES = sa.select(
    tables.providers.c.name + ": " + tables.inventories.c.resource_class
).join_from(tables.inventories, tables.providers)


@dataclass(frozen=True, slots=True)
class Loss:
    what: str
    count: int
    outcome: str
    names: Sequence[str] = ()  # of those that an operator must look after


def find_losses(export: Export) -> list[Loss]:
    """Return each kind of loss of which the source has any."""
    found = (*_of_providers(export), *_of_consumers(export), *_of_the_service(export))
    return [loss for loss in found if loss.count]


def _named(export: Export, what: str, query: sa.Executable, outcome: str) -> Loss:
    names = sorted(export.source.column(query))
    return Loss(what, len(names), outcome, names)


def _of_providers(export: Export) -> list[Loss]:
    states = tables.provider_states
    names = sa.select(tables.providers.c.name).join_from(states, tables.providers)
    hosts = names.where(states.c.is_root)
    return [
        _named(
            export,
            "Disabled hosts",
            hosts.where(~states.c.enabled),
            f"Each has the trait {COMPUTE_STATUS_DISABLED}. Nova removes it unless the host's "
            "compute service is disabled too, and other clients must forbid it themselves.",
        ),
        _named(
            export,
            "Hosts that are down",
            hosts.where(states.c.enabled, IS_DOWN),
            f"Each has the trait {COMPUTE_STATUS_DISABLED}, which Nova removes once it is back.",
        ),
        Loss(
            "Withheld inventories within hosts, or of sharing providers",
            len(export.closed),
            "All of each is reserved. Lower that yourself to put it back in service.",
            sorted(export.closed),
        ),
        _named(
            export,
            "Inventories of missing hardware",
            _INVENTORY_NAMES.where(IS_WITHDRAWN),
            "All of each is reserved. Lower that yourself if the hardware comes back.",
        ),
        Loss(
            "Providers with a heartbeat",
            export.source.count(states, states.c.alive_until.is_not(None)),
            "They stay on offer if they fail. Stop their agents.",
        ),
        Loss(
            f"Inventories of {FPGA_CONTEXT}",
            export.inventories_of(FPGA_CONTEXT),
            f"They and their allocations are of {CUSTOM_FPGA_CONTEXT}, and freeze no traits.",
        ),
        _rounded_ratios(export),
    ]


def _rounded_ratios(export: Export) -> Loss:
    inventories = tables.inventories
    ratio, rounded = inventories.c.allocation_ratio, []
    if export.writer.target.dialect.name == "mysql":
        ratios = export.source.column(sa.select(ratio).distinct())
        rounded = [each for each in ratios if in_single_precision(each) != each]
    return _named(
        export,
        "Allocation ratios of more than 6 digits",
        _INVENTORY_NAMES.where(ratio.in_(rounded)),
        "They are rounded, which can change a capacity.",
    )


def _of_consumers(export: Export) -> list[Loss]:
    consumers, source = tables.consumers, export.source
    live, typed = export.is_live, consumers.c.consumer_type.is_not(None)
    has_cpus = sa.exists().where(tables.cpus.c.consumer_id == consumers.c.id)
    uuids, kept = sa.select(consumers.c.uuid), consumers.c["name", "gang", "request"]
    return [
        _named(
            export,
            "Leases",
            uuids.where(consumers.c.expires_at > export.now),
            "They are claims that never run out. Delete each when its work ends.",
        ),
        _named(export, "Leases that have run out", uuids.where(~live), "They are released."),
        Loss(
            "Preemptible consumers",
            source.count(consumers, live, IS_PREEMPTIBLE),
            "They are ordinary claims, and any notice is lost.",
        ),
        _named(
            export,
            "Consumers that wait for room",
            sa.select(tables.waiters.c.consumer),
            "They are lost, and what is held for them is free.",
        ),
        _named(
            export,
            "Consumers that are moving",
            uuids.where(live, IS_MOVING),
            "Each keeps both places, and nothing tells them apart. Finish or cancel those first.",
        ),
        Loss(
            "Consumers with CPU ids",
            source.count(consumers, live, has_cpus),
            "They keep their amounts of PCPU, and the ids are lost.",
        ),
        Loss(
            "Consumers with a name, a gang or a request",
            source.count(consumers, live, sa.func.coalesce(*kept).is_not(None)),
            "They keep their allocations, and those three are lost.",
        ),
        Loss(
            "Consumers with a type",
            0 if export.has_consumer_types else source.count(consumers, live, typed),
            "The target's schema is too old for types, so they have none.",
        ),
    ]


def _of_the_service(export: Export) -> list[Loss]:
    tokens, count = tables.tokens, export.source.count
    return [
        _named(
            export,
            "Pools",
            sa.select(tables.pools.c.name),
            "Each is a plain aggregate of its present hosts. Its name, host list and policies "
            "are lost.",
        ),
        _named(
            export,
            "Maintenance windows",
            sa.select(tables.maintenance.c.name).where(tables.maintenance.c.ends_at > export.now),
            "They are lost. The hosts of one that is open count as disabled hosts do.",
        ),
        Loss(
            "Domains of the topology",
            count(tables.domains),
            "They are lost. `placement export` writes them into a fleet file.",
        ),
        Loss("Tokens", count(tokens, tokens.c.revoked_at.is_(None)), "They are lost."),
        _named(
            export, "Quotas", sa.select(tables.quotas.c.project_id).distinct(), "They are lost."
        ),
        _named(
            export,
            "Reservations",
            sa.select(tables.reservations.c.uuid).where(tables.reservations.c.ends_at > export.now),
            "They are lost, and what they have booked is free. Their claims stay, as leases do.",
        ),
        Loss("Past claims in the history", count(tables.past_claims), "They are lost."),
        Loss("Events, with the trait history", count(tables.events), "They are lost."),
    ]
