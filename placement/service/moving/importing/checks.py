"""What must hold of the target before an import, and after it."""

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import conditions
from placement.model.errors import SetupError
from placement.service.moving import bulk
from placement.service.moving import openstack_tables as old
from placement.service.moving.importing.transfer import Report
from placement.service.moving.problems import CopyStopped

_NEEDS_ITS_OWN = "Point [placement_database] connection at a new, empty database."


def refuse_used_target(target: sa.Connection) -> None:
    present = sa.inspect(target).get_table_names()
    if old.providers.name in present:
        raise SetupError(f"The target is an OpenStack Placement database. {_NEEDS_ITS_OWN}")
    for table in (tables.providers, tables.consumers):
        if table.name in present and (count := bulk.count(target, table)):
            raise SetupError(f"The target already holds {table.name} ({count}). {_NEEDS_ITS_OWN}")


def compare_counts(target: sa.Connection, in_source: dict[sa.Table, int], report: Report) -> None:
    """Raise CopyStopped unless each table has the source's rows, allowing for the repairs."""
    for table, count in in_source.items():
        expected = count + sum(
            repair.row_change * cases
            for repair, cases in report.repairs.items()
            if repair.table is table
        )
        if (found := bulk.count(target, table)) != expected:
            raise CopyStopped([f"The copy has {found} rows in {table.name}, not {expected}"])


def compare_usage(target: sa.Connection) -> None:
    """Raise CopyStopped unless the copied allocations add up to `used`, the source's own sum."""
    inventories = tables.inventories
    held = conditions.allocated(inventories)
    wrong = target.execute(
        sa.select(tables.providers.c.uuid, inventories.c.resource_class, inventories.c.used, held)
        .join_from(inventories, tables.providers)
        .where(inventories.c.used != held)
    ).first()
    if wrong:
        provider, name, used, copied = wrong
        in_use = f"Provider {provider} has {used} {name} in use"
        raise CopyStopped([f"{in_use} in the source, but {copied} in the copy"])
