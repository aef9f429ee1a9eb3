"""The records of what fleet files last said of each provider and pool: the base of `merging`.

A record is JSON, whose keys are a stored format. It has no key for a part that is empty.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import orjson
import sqlalchemy as sa

from placement.db.sql.batches import KEYS, batches, rows_for, run_for
from placement.db.tables import fleet_records, pools, providers
from placement.model.descriptions.applying import Contents, Cpus
from placement.model.descriptions.pools import Pool
from placement.model.errors import Invalid
from placement.model.fleet.providers import Inventory
from placement.model.fleet.states import Switch

_IDS = sa.select(providers.c.id, providers.c.name).where(providers.c.name.in_(KEYS))
_FORGET = sa.delete(fleet_records).where(fleet_records.c.provider_id.in_(KEYS))
OF_POOLS = sa.select(pools.c.name, pools.c.fleet_record).where(pools.c.fleet_record.is_not(None))
_SET_OF_POOL = sa.update(pools).where(pools.c.name == sa.bindparam("pool"))

EMPTY = Contents(frozenset(), frozenset(), frozenset(), Cpus())


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Contents:
    """Return the record in the column `fleet_records.record`."""
    stored = orjson.loads(text)
    inventories, status = stored.get("inventories", {}), stored.get("status")
    return Contents(
        frozenset((name, Inventory(**fields)) for name, fields in inventories.items()),
        frozenset(stored.get("traits", ())),
        frozenset(stored.get("aggregates", ())),
        Cpus.of_cores(stored.get("cores", ()), stored.get("reserved_cpus", ())),
        Switch(status["enabled"], tuple(status["reasons"])) if status else None,
    )


def store(connection: sa.Connection, by_name: Mapping[str, Contents]) -> None:
    """Replace the records of these providers, whose trees must be locked."""
    names = dict(map(tuple, rows_for(connection, _IDS, by_name)))
    run_for(connection, _FORGET, names)
    for some in batches(names):
        rows = [{"provider_id": each, "record": _text(by_name[names[each]])} for each in some]
        connection.execute(sa.insert(fleet_records), rows)


def parse_of_pool(text: str) -> Pool:
    """Return the record in the column `pools.fleet_record`, as a pool without a name."""
    return Pool.of_settings("", orjson.loads(text))


def of_pools(connection: sa.Connection) -> dict[str, Pool]:
    """Return what files last said of each pool, by its name."""
    return {name: parse_of_pool(text) for name, text in connection.execute(OF_POOLS)}


def store_of_pool(connection: sa.Connection, pool: Pool) -> None:
    text = orjson.dumps(pool.given_settings).decode()
    connection.execute(_SET_OF_POOL, {"pool": pool.name, "fleet_record": text})


def is_readable(text: str, parser: Callable[[str], object]) -> bool:
    try:
        parser(text)
    except (ValueError, LookupError, TypeError, AttributeError, Invalid):
        return False
    return True


@functools.lru_cache(maxsize=256)
def _text(record: Contents) -> str:
    cpus = record.cpus or Cpus()
    parts = {
        "inventories": {name: dataclasses.asdict(each) for name, each in record.inventories or ()},
        "traits": sorted(record.traits or ()),
        "aggregates": sorted(record.aggregates or ()),
        "cores": cpus.cores,
        "reserved_cpus": sorted(cpus.reserved),
        "status": record.status and record.status._asdict(),
    }
    filled = {key: value for key, value in parts.items() if value}
    return orjson.dumps(filled, option=orjson.OPT_SORT_KEYS).decode()
