"""Deleting the exports that stand for volumes of Kubernetes pods, once nothing uses them.

Agents of earlier releases report each such volume as an export, and a busy cluster makes thousands.
"""

import re

import sqlalchemy as sa

from placement.db.tables import export_names, provider_states
from placement.model.descriptions.applying import Action, Change
from placement.model.descriptions.reports import ReportOutcome, is_export_aggregate
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.service.provider_side import export_states, generations, pools, providers
from placement.service.provider_side.reporting.stored import Stored, load_tree
from placement.service.reads.providers import get_provider

# What provisioners put before a uuid to name a volume's folder. A static volume may have any name.
_PREFIXES = ("pvc-", "csi-vol-")
_VOLUME = re.compile(rf"({'|'.join(_PREFIXES)})[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}")
_UNMOUNTED = (
    sa.select(*export_names.c["provider_id", "name"])
    .join_from(
        export_names, provider_states, provider_states.c.provider_id == export_names.c.provider_id
    )
    .where(sa.or_(*(export_names.c.name.contains(each) for each in _PREFIXES)))
    .where(provider_states.c.missing == sa.true())
    .where(~export_states.is_mounted(export_names.c.provider_id))
)
_MOST_AT_ONCE = 100  # so that no report takes long


def unused(connection: sa.Connection) -> dict[int, Stored]:
    """Return, by id, some volumes that nobody mounts or holds, and no operator has changed."""
    found = {}
    for each in sorted(
        {id_ for id_, name in connection.execute(_UNMOUNTED) if _VOLUME.search(name)}
    ):
        tree = load_tree(connection, each)
        if len(tree) == 1 and _is_untouched(tree[0]):
            found[each] = tree[0]
        if len(found) == _MOST_AT_ONCE:
            break
    return found


def delete(connection: sa.Connection, ids: set[int]) -> ReportOutcome:
    """Delete those of the volumes that are still unused, and return that."""
    pools.lock_membership(connection)  # no host joins an export without it
    ids = ids.intersection(connection.scalars(_UNMOUNTED))  # another report may have come first
    generations.lock_more(connection, ids.union(export_states.exports_of(connection, ids)))
    outcome = ReportOutcome(is_settled=len(ids) < _MOST_AT_ONCE)
    for export in (each for id_, each in unused(connection).items() if id_ in ids):
        providers.delete_tree(connection, get_provider(connection, export.uuid))
        details = ("deleted, since it was a pod's volume",)
        outcome.changes.append(Change(Action.UPDATE, "provider", export.name, export.name, details))
    return outcome


def _is_untouched(export: Stored) -> bool:
    is_plain = export.traits <= {SHARES_VIA_AGGREGATE} and export.name == export.reported_name
    has_own_aggregates = all(map(is_export_aggregate, export.aggregates))
    return is_plain and has_own_aggregates and export.enabled and not (export.used or export.booked)
