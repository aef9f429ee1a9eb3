"""Which providers are withheld: those that are disabled, down or missing, and all beneath them.

There are two cases. A withheld root rules out its whole tree, which one look-up tells. A non-root
that is out of service rules out its subtree, which takes a recursive CTE. Maintenance withholds
roots by their names.
"""

import sqlalchemy as sa

from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import PROBES, ZERO, Condition, Id, Lookup, probe
from placement.db.sql.dialects import EARLIEST_CONFIRMED_MS, EARLIEST_MS, NOW_MS
from placement.db.tables import (
    consumers,
    cpus,
    holds,
    maintenance,
    maintenance_hosts,
    provider_states,
    providers,
    reservations,
)

_state = provider_states.alias("state")
# The row of an offline CPU is kept for its return, but is in a core only while a consumer has it.
CPU_IS_LISTED = (cpus.c.missing == sa.false()) | cpus.c.consumer_id.is_not(None)
LEASE_HAS_EXPIRED = consumers.c.expires_at <= EARLIEST_MS
# The second condition would do, but only the first has an index.
IS_MOVING = consumers.c.moved_at.is_not(None) & consumers.c.move.is_not(None)
IS_PREEMPTIBLE = consumers.c.preemptible == sa.true()
HAS_COPIES = reservations.c.ended == sa.false()
RESERVATION_HAS_EXPIRED = HAS_COPIES & (reservations.c.ends_at <= EARLIEST_MS)
HOLD_HAS_EXPIRED = holds.c.expires_at <= EARLIEST_MS
ANY_LEASE_EXPIRED = probe(consumers, LEASE_HAS_EXPIRED) | probe(holds, HOLD_HAS_EXPIRED)
ANY_EXPIRED = ANY_LEASE_EXPIRED | probe(reservations, RESERVATION_HAS_EXPIRED)

_named = providers.alias("named")
_root_named = sa.select(_named.c.id).where(
    _named.c.name == maintenance_hosts.c.host, _named.c.id == _named.c.root_id
)
MAINTAINED_ROOT = _root_named.scalar_subquery()  # of a row of `maintenance_hosts`, or NULL
MAINTENANCE_IS_OPEN = (maintenance.c.ends_at > NOW_MS) & (maintenance.c.starts_at <= NOW_MS)
_last_end = sa.select(sa.func.max(maintenance.c.ends_at)).where(maintenance.c.ends_at > ZERO)
ANY_MAINTENANCE = _last_end.correlate(None).scalar_subquery().is_not(None)  # as for ANY_STATE
ROOTS_IN_MAINTENANCE = (
    sa.select(sa.func.coalesce(MAINTAINED_ROOT, ZERO).label("id"))
    .join_from(maintenance, maintenance_hosts)
    .where(MAINTENANCE_IS_OPEN)
)


def is_down(state: sa.FromClause) -> Condition:
    """Return the condition that the heartbeat in a row of `provider_states` has run out."""
    return state.c.alive_until <= EARLIEST_CONFIRMED_MS


def is_out_of_service(state: sa.FromClause) -> Condition:
    """Return the condition that a row of `provider_states` is disabled, down or missing."""
    return (state.c.enabled == sa.false()) | is_down(state) | (state.c.missing == sa.true())


def root_is_offered(root_id: Id, lookup: Lookup = PROBES) -> Condition:
    """Return the condition that the root is in service."""
    return ~lookup.has_row(_state.c.provider_id, root_id, is_out_of_service(_state))


def _out_of_service(*, roots: bool) -> sa.Subquery:
    """Return the ids that `is_out_of_service` finds, as three ranges of one index."""
    own = sa.select(_state.c.provider_id.label("id"))
    own = own.where(_state.c.is_root == (sa.true() if roots else sa.false()))
    enabled = own.where(_state.c.enabled == sa.true())
    return sa.union_all(
        own.where(_state.c.enabled == sa.false()),
        enabled.where(_state.c.missing == sa.true()),
        enabled.where(_state.c.missing == sa.false(), is_down(_state)),
    ).subquery()


WITHHELD_ROOTS, _non_roots = _out_of_service(roots=True), _out_of_service(roots=False)
# Some provider has a state. Asked in this way, it is one index look-up on every engine.
_last = sa.select(sa.func.max(_state.c.provider_id)).where(_state.c.provider_id > ZERO)
ANY_STATE = _last.correlate(None).scalar_subquery().is_not(None)
ANY_NON_ROOT_WITHHELD = probe(_non_roots)

_withheld = sa.select(_non_roots).cte("withheld", recursive=True)
_child = providers.alias("child")
_withheld = _withheld.union(sa.select(_child.c.id).where(_child.c.parent_id == _withheld.c.id))
# The providers withheld by one other than their root. Most fleets have none.
WITHHELD_NON_ROOT = _withheld.c.id
_WITHHELD_NON_ROOTS = sa.select(WITHHELD_NON_ROOT)
_WITH_THEIR_ROOTS = _WITHHELD_NON_ROOTS.add_columns(
    sa.select(providers.c.root_id).where(providers.c.id == _withheld.c.id).scalar_subquery()
)
_OUT_OF_SERVICE = sa.select(_state.c.provider_id).where(is_out_of_service(_state))
_start, _end = (sa.bindparam(name, type_=sa.BigInteger) for name in ("start", "end"))
_is_closed = probe(
    maintenance_hosts.join(maintenance),
    maintenance_hosts.c.host == _named.c.name,
    (maintenance.c.ends_at > NOW_MS) & (maintenance.c.ends_at > _start),
    (maintenance.c.starts_at <= NOW_MS) | (maintenance.c.starts_at < _end),
)
# With the roots that have maintenance in a window, or else now.
OUT_OF_SERVICE_AMONG = sa.union_all(
    _OUT_OF_SERVICE.where(_state.c.provider_id.in_(KEYS)),
    sa.select(_named.c.id).where(
        ANY_MAINTENANCE, _named.c.id.in_(KEYS), _named.c.id == _named.c.root_id, _is_closed
    ),
)


def non_root_is_offered(provider_id: Id) -> Condition:
    """Return the condition that no non-root at or above the provider is out of service."""
    return provider_id.not_in(_WITHHELD_NON_ROOTS)


def withheld_non_roots(connection: sa.Connection) -> dict[int, int]:
    """Return the root's id, by id, of each non-root that is out of service or beneath one."""
    return dict(map(tuple, connection.execute(_WITH_THEIR_ROOTS)))
