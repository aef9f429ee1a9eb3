"""The schema. A test holds the migrations equal to it.

Classes, traits and aggregates are stored by name, so no query has to translate them.

Some columns are derived from others (denormalisation), and `service.verify` checks them. `root_id`
and `sharing` are copied from the provider onto its rows, so that one index look-up answers "does
this tree have ...?". An inventory stores its `capacity`, `used` and `held`, so that no read sums
allocations or bookings.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import DDLCompiler

from placement.model.names import MAX_NAME_LENGTH, MAX_PROVIDER_NAME_LENGTH

# The last revision in migrations/, which builds these tables. A test holds the two equal.
NEWEST_REVISION = "0015"
# Every database of OpenStack Placement has this table, and none of ours does.
OPENSTACK_TABLE = "resource_providers"

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(referred_table_name)s",
        "pk": "pk_%(table_name)s",
    }
)


# Both compare by code point, and count trailing spaces. Tables and migrations name the first.
_MARIADB_COLLATION, _MYSQL_COLLATION = "utf8mb4_nopad_bin", "utf8mb4_0900_bin"


@compiles(sa.schema.CreateTable, "mysql")
def _create_table(element: sa.schema.CreateTable, compiler: DDLCompiler, **options: Any) -> str:
    text: str = compiler.visit_create_table(element, **options)  # type: ignore[no-untyped-call]
    if compiler.dialect.is_mariadb:  # type: ignore[attr-defined]
        return text
    return text.replace(_MARIADB_COLLATION, _MYSQL_COLLATION)


def _text(length: int) -> sa.String:
    """Return a text type that compares by code point everywhere: case, accents and spaces count."""
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def _table(name: str, *parts: sa.schema.SchemaItem, clustered: bool = False) -> sa.Table:
    """Return a table. If `clustered`, SQLite stores it by its primary key (WITHOUT ROWID)."""
    return sa.Table(
        name,
        metadata,
        *parts,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate=_MARIADB_COLLATION,
        sqlite_with_rowid=not clustered,
    )


def _required(name: str, kind: Any, *references: sa.ForeignKey) -> sa.Column[Any]:
    return sa.Column(name, kind, *references, nullable=False)


def _timestamps() -> tuple[sa.Column[Any], ...]:
    return _required("created_at", sa.DateTime), sa.Column("updated_at", sa.DateTime)


def _provider_key() -> sa.Column[Any]:
    return sa.Column("provider_id", sa.Integer, sa.ForeignKey("providers.id"), primary_key=True)


def _flag(name: str) -> sa.Column[Any]:
    """Return a column that is false unless it is set."""
    return sa.Column(name, sa.Boolean, nullable=False, server_default="0")


def _where_set(name: str, *more: str) -> sa.Index:
    """Return an index of a column that is mostly null. MariaDB and MySQL index those rows too."""
    is_set = sa.text(f"{name} IS NOT NULL")
    return sa.Index(None, name, *more, postgresql_where=is_set, sqlite_where=is_set)


def _by_position(name: str, *conditions: str) -> sa.Index:
    """Return an index of the events that have a position, which their own transaction is spared."""
    only = sa.text(" AND ".join(["position > 0", *conditions]))
    return sa.Index(None, name, "position", postgresql_where=only, sqlite_where=only)


def _of_sharing_providers(name: str) -> sa.Index:
    """Return an index by which to find sharing providers' rows.

    On PostgreSQL it has no others, or a plan for a tiny table could use it to find one tree's.
    """
    return sa.Index(None, name, "sharing", postgresql_where=sa.text("sharing"))


def _catalog(name: str) -> sa.Table:
    """Return a table of names: those of resource classes, or those of traits."""
    return _table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", NAME, nullable=False, unique=True),
        _required("created_at", sa.DateTime),
        sa.Column("renamed_at", sa.DateTime),
    )


UUID = _text(36)
NAME = _text(MAX_NAME_LENGTH)
LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
# SQLite numbers rows only in a column of type INTEGER, which there has 64 bits.
BIG_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")

resource_classes = _catalog("resource_classes")
traits = _catalog("traits")

providers = _table(
    "providers",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("uuid", UUID, nullable=False, unique=True),
    sa.Column("name", _text(MAX_PROVIDER_NAME_LENGTH), nullable=False, unique=True),
    _required("generation", sa.BigInteger),
    sa.Column("parent_id", sa.Integer, sa.ForeignKey("providers.id"), index=True),
    sa.Column("root_id", sa.Integer, nullable=False, index=True),
    *_timestamps(),
    # The name under which an agent has reported it, which a renaming leaves as it is.
    sa.Column("reported_name", _text(MAX_PROVIDER_NAME_LENGTH)),
    sa.Column("distances", LONG_TEXT),  # of a NUMA node. See hardware.format_distances.
    # The lowest id among the NUMA nodes whose memory a kubelet gives out together, or null.
    sa.Column("memory_group", sa.Integer),
)

# One row for each root provider. Every write to a tree, but for a heartbeat, locks this row, and
# rewrites it before the commit. See db/closing.py.
trees = _table(
    "trees",
    sa.Column(
        "id", sa.Integer, sa.ForeignKey("providers.id"), primary_key=True, autoincrement=False
    ),
    _required("tree_revision", sa.BigInteger),  # random: the key under which workers cache it
    sa.Column("shard", sa.Integer, nullable=False, server_default="0", index=True),
    # See model/search/totals.py. Both are null only within a transaction or a migration.
    sa.Column("totals", LONG_TEXT),
    sa.Column("fingerprint", sa.BigInteger),
    # In milliseconds. It is only a hint of what a worker should read again: see db/search/index.py.
    sa.Column("written_at", sa.BigInteger, nullable=False, server_default="0", index=True),
)

# A shard's checksum is the sum of its trees' revisions, modulo `closing.MODULUS`.
shards = _table(
    "shards",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    _required("checksum", sa.BigInteger),
)

inventories = _table(
    "inventories",
    _provider_key(),
    sa.Column(
        "resource_class",
        NAME,
        sa.ForeignKey("resource_classes.name", onupdate="CASCADE"),
        primary_key=True,
    ),
    _required("root_id", sa.Integer),
    _required("sharing", sa.Boolean),
    _required("total", sa.Integer),
    _required("reserved", sa.Integer),
    _required("min_unit", sa.Integer),
    _required("max_unit", sa.Integer),
    _required("step_size", sa.Integer),
    _required("allocation_ratio", sa.Double),
    _required("capacity", sa.BigInteger),
    _required("used", sa.BigInteger),
    # Set aside for reservations: the most that is booked at any one time, less what their own
    # claims have in `used`. And for holds: their amounts, less what their victims have in `used`.
    sa.Column("held", sa.BigInteger, nullable=False, server_default="0"),
    *_timestamps(),
    sa.Index(None, "root_id", "resource_class"),
    TREES_BY_CLASS := sa.Index(None, "resource_class", "root_id"),
    SHARED_CLASSES := _of_sharing_providers("resource_class"),
    clustered=True,
)

provider_traits = _table(
    "provider_traits",
    _provider_key(),
    sa.Column("trait", NAME, sa.ForeignKey("traits.name"), primary_key=True),
    _required("root_id", sa.Integer),
    sa.Index(None, "trait", "root_id"),
    clustered=True,
)

provider_aggregates = _table(
    "provider_aggregates",
    _provider_key(),
    sa.Column("aggregate", UUID, primary_key=True),
    _required("root_id", sa.Integer),
    _required("sharing", sa.Boolean),
    sa.Index(None, "root_id", "aggregate"),
    sa.Index(None, "aggregate", "root_id"),
    SHARING_MEMBERS := _of_sharing_providers("aggregate"),
    clustered=True,
)

# State lives apart from the provider, so that a heartbeat rewrites one narrow row.
# Times are in milliseconds, by the database's clock.
provider_states = _table(
    "provider_states",
    _provider_key(),
    _required("is_root", sa.Boolean),
    _required("enabled", sa.Boolean),
    sa.Column("reasons", LONG_TEXT),  # a JSON list. See `Switch` in model/fleet/states.py.
    sa.Column("reporter", NAME),
    sa.Column("last_seen", sa.BigInteger),
    sa.Column("alive_until", sa.BigInteger),
    sa.Column("waiting_for", NAME),
    _flag("missing"),  # the agent no longer finds its hardware
    _flag("logged_down"),  # the last event of its heartbeat is `host.down`
    sa.Index(None, "logged_down", "alive_until"),
    sa.Index(
        "ix_provider_states_outage", "is_root", "enabled", "missing", "alive_until", "provider_id"
    ),
)

# What an agent last reported of a provider, as JSON. See service/provider_side/records.py.
reports = _table("reports", _provider_key(), _required("record", LONG_TEXT))

# What fleet files have set on a provider, as JSON. See service/provider_side/applying/.
fleet_records = _table("fleet_records", _provider_key(), _required("record", LONG_TEXT))

# Every name that hosts have reported a network export by.
export_names = _table(
    "export_names",
    _provider_key(),
    sa.Column("name", _text(MAX_PROVIDER_NAME_LENGTH), primary_key=True, index=True),
    _required("file_system", NAME),  # empty if the mount names none
)

# See db/events/. It has names and no foreign keys, since it outlives its subjects.
events = _table(
    "events",
    sa.Column("id", BIG_ID, primary_key=True),
    sa.Column("position", sa.BigInteger, nullable=False, server_default="0"),  # 0 for none yet
    _required("happened_at", sa.BigInteger),  # in milliseconds
    _required("kind", _text(32)),
    _required("subject_name", NAME),
    sa.Column("subject_uuid", UUID),
    sa.Column("host", _text(MAX_PROVIDER_NAME_LENGTH)),  # empty if it concerns all of `hosts`
    sa.Column("hosts", LONG_TEXT),  # see `recording.among_hosts`
    sa.Column("project_id", NAME),  # of its subject
    sa.Column("user_id", NAME),
    sa.Column("caller", NAME),
    sa.Column("caller_project", NAME),
    sa.Column("request_id", NAME),
    sa.Column("state_before", LONG_TEXT),  # as JSON
    sa.Column("state_after", LONG_TEXT),
    # The provider whose trait history has it, and so keeps it whatever its age. Otherwise 0.
    _required("provider_id", sa.Integer),
    sa.Column("generation", sa.BigInteger),  # of that provider, after the change
    sa.Index(None, "position", "id"),
    sa.Index(None, "provider_id", "happened_at"),
    *map(_by_position, ("happened_at", "kind", "host")),
    _by_position("project_id", "project_id IS NOT NULL"),
)

# Its one row has the id 0, and the highest positions that were given and that were deleted.
event_log = _table(
    "event_log",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    _required("last_position", sa.BigInteger),
    _required("trimmed_position", sa.BigInteger),
)

consumers = _table(
    "consumers",
    sa.Column("id", BIG_ID, primary_key=True),
    sa.Column("uuid", UUID, nullable=False, unique=True),
    _required("project_id", NAME),
    _required("user_id", NAME),
    sa.Column("consumer_type", NAME),
    _required("generation", sa.BigInteger),
    *_timestamps(),
    # For a consumer that the service placed: its lease and its idempotency record.
    sa.Column("ttl", sa.Integer),
    sa.Column("expires_at", sa.BigInteger, index=True),
    sa.Column("request_digest", _text(64)),
    sa.Column("placement", LONG_TEXT),
    # What it asked for, if under `tight`. See model/search/workload.py.
    sa.Column("shape", LONG_TEXT),
    # When it got its present allocations, in milliseconds, and from which caller. For the history.
    sa.Column("claimed_at", sa.BigInteger),
    sa.Column("claimed_by", NAME),
    sa.Column("reservation", UUID),  # of which it has claimed a copy
    # The consumer that handed its allocations to this one. See consumer_side/ledger/nova_moves.py.
    sa.Column("stands_in_for", UUID),
    sa.Column("name", NAME),
    sa.Column("gang", UUID),
    # The fields of its schedule request as JSON or, for a gang's member, the row that has them.
    sa.Column("request", LONG_TEXT),
    sa.Column("gang_request", UUID),
    sa.Column("notice", NAME),  # why its lease can no longer be renewed
    sa.Column("movable", sa.Boolean),  # null if its request did not say
    sa.Column("move", LONG_TEXT),  # as `Move.stored_form` gives it, while it holds two places
    sa.Column("moved_at", sa.BigInteger),  # when its last move began, unless that was cancelled
    sa.Column("move_attempt", NAME),  # the caller's word for its last move, however that ended
    sa.Column("preemptible", sa.Boolean),  # true or null
    sa.Column("hold", UUID),  # the last that has had it as a victim, which may have ended
    sa.Index(None, "project_id", "user_id"),
    *map(_where_set, ("stands_in_for", "name", "gang", "moved_at")),
    _where_set("preemptible", "hold"),
)

# One row for each /schedule call that has founded or joined a gang. The first has the gang's uuid.
gang_requests = _table(
    "gang_requests",
    sa.Column("uuid", UUID, primary_key=True),
    _required("gang", UUID),
    _required("generation", sa.BigInteger),  # a call that joins raises the first's, as its lock
    _required("rules", LONG_TEXT),  # as JSON. See `GangRules` in model/requests/scheduling.py.
    _required("request", LONG_TEXT),
)

allocations = _table(
    "allocations",
    sa.Column("consumer_id", BIG_ID, sa.ForeignKey("consumers.id"), primary_key=True),
    sa.Column("provider_id", sa.Integer, primary_key=True),
    sa.Column("resource_class", NAME, primary_key=True),
    _required("amount", sa.Integer),
    _required("created_at", sa.DateTime),
    sa.ForeignKeyConstraint(
        ["provider_id", "resource_class"],
        ["inventories.provider_id", "inventories.resource_class"],
        onupdate="CASCADE",
    ),
    ALLOCATIONS_OF_INVENTORY := sa.Index(None, "provider_id", "resource_class"),
    clustered=True,
)

# Times are in milliseconds. See model/holdings/reservations.py for the terms.
reservations = _table(
    "reservations",
    sa.Column("uuid", UUID, primary_key=True),
    sa.Column("project_id", NAME, nullable=False, index=True),
    _required("user_id", NAME),
    _required("starts_at", sa.BigInteger),
    _required("ends_at", sa.BigInteger),
    _flag("ended"),  # its copies are gone, but for those whose claims are under notice
    _required("copy_count", sa.Integer),  # as it was booked or, if it is firm, as are left
    _required("request_digest", _text(64)),
    sa.Column("request", LONG_TEXT),  # its fields as JSON, or null if booked before schema 0008
    sa.Column("gang", UUID),  # of all who claim its copies, if rules bind them together
    _flag("is_firm"),  # it was made by a claim with `duration`, and each copy goes with its claim
    _flag("cancelled"),  # which is how it ended
    sa.Column("unlogged_start", sa.BigInteger),  # `starts_at`, until that has had its event
    *map(_where_set, ("gang", "unlogged_start")),
    sa.Index(None, "ended", "ends_at"),
    sa.Index(None, "ended", "starts_at", "uuid"),
    clustered=True,
)

copies = _table(
    "copies",
    sa.Column("reservation", UUID, sa.ForeignKey("reservations.uuid"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("host_id", sa.Integer, sa.ForeignKey("providers.id"), nullable=False, index=True),
    _required("placement", LONG_TEXT),  # in the form of `consumers.placement`
    # No foreign key, which the release of every other consumer would have to check.
    sa.Column("consumer", UUID, index=True),
    sa.Column("changed_at", sa.BigInteger),  # when its claim or its place last changed, if ever
    clustered=True,
)

bookings = _table(
    "bookings",
    sa.Column("reservation", UUID, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("provider_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("resource_class", NAME, primary_key=True),
    _required("amount", sa.Integer),
    sa.Column("ends_at", sa.BigInteger),  # if a claim under notice outlasts the reservation
    sa.ForeignKeyConstraint(["reservation", "number"], ["copies.reservation", "copies.number"]),
    sa.ForeignKeyConstraint(
        ["provider_id", "resource_class"], ["inventories.provider_id", "inventories.resource_class"]
    ),
    sa.Index(None, "provider_id", "resource_class"),
    clustered=True,
)

# Times are in milliseconds. See model/holdings/holds.py for the terms.
holds = _table(
    "holds",
    sa.Column("uuid", UUID, primary_key=True),
    _required("ready_at", sa.BigInteger),
    sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    _flag("cancelled"),  # so it has no waiters and no amounts, and is kept only for its charges
    _required("victims", LONG_TEXT),  # a JSON list of their uuids
    _required("charges", LONG_TEXT),  # a JSON object of amounts by project and then by class
    clustered=True,
)

waiters = _table(
    "waiters",
    sa.Column("consumer", UUID, primary_key=True),
    sa.Column("hold", UUID, nullable=False, index=True),
    _required("project_id", NAME),
    _required("user_id", NAME),
    _required("request_digest", _text(64)),
    _required("host_id", sa.Integer),  # no foreign key, as a hold keeps no host from being retired
    sa.Column("gang", UUID, index=True),
    clustered=True,
)

hold_amounts = _table(
    "hold_amounts",
    sa.Column("hold", UUID, primary_key=True),
    sa.Column("provider_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("resource_class", NAME, primary_key=True),
    _required("amount", sa.BigInteger),
    _required("awaited", sa.BigInteger),  # what its victims still have of the inventory
    _required("tree_kind", sa.BigInteger),  # `Kind.with_aggregates`, as it was chosen
    sa.ForeignKeyConstraint(
        ["provider_id", "resource_class"], ["inventories.provider_id", "inventories.resource_class"]
    ),
    sa.Index(None, "provider_id", "resource_class"),
    clustered=True,
)

# A row has `most`, `borrow` or both.
quotas = _table(
    "quotas",
    sa.Column("project_id", NAME, primary_key=True),
    sa.Column(
        "resource_class",
        NAME,
        sa.ForeignKey("resource_classes.name", onupdate="CASCADE"),
        primary_key=True,
    ),
    sa.Column("most", sa.BigInteger),
    _required("used", sa.BigInteger),
    sa.Column("borrow", sa.BigInteger),
    # The part of `used` that preemptible claims have. It counts against `borrow`, if that is set.
    sa.Column("preemptible", sa.BigInteger, nullable=False, server_default="0"),
    clustered=True,
)

# It has names and no foreign keys, since it outlives consumers, hosts and classes.
past_claims = _table(
    "past_claims",
    sa.Column("id", BIG_ID, primary_key=True),
    _required("started_at", sa.BigInteger),  # in milliseconds
    _required("ended_at", sa.BigInteger),
    _required("usage_key", sa.BigInteger),  # a hash of `project_id`, `resources` and `preemptible`
    _required("consumer", UUID),
    _required("project_id", NAME),
    _required("user_id", NAME),
    sa.Column("consumer_type", NAME),
    _required("host", _text(MAX_PROVIDER_NAME_LENGTH)),
    _required("resources", LONG_TEXT),  # a JSON object of amounts by class
    _required("ended_by", _text(16)),
    sa.Column("claimed_by", NAME),
    sa.Column("caller", NAME),
    sa.Column("preemptible", sa.Boolean),  # true or null
    sa.Index("ix_claim_history_end", "ended_at", "id", "started_at", "usage_key"),
    sa.Index("ix_claim_history_project", "project_id", "ended_at", "id"),
    sa.Index("ix_claim_history_host", "host", "ended_at", "id"),
)

# Like `past_claims`: each row is a time during which some amounts were booked and not claimed.
past_bookings = _table(
    "past_bookings",
    sa.Column("id", BIG_ID, primary_key=True),
    _required("started_at", sa.BigInteger),
    _required("ended_at", sa.BigInteger),
    _required("usage_key", sa.BigInteger),
    _required("project_id", NAME),
    _required("user_id", NAME),
    _required("host", _text(MAX_PROVIDER_NAME_LENGTH)),
    _required("resources", LONG_TEXT),
    sa.Index("ix_past_bookings_end", "ended_at", "id", "started_at", "usage_key"),
    sa.Index("ix_past_bookings_project", "project_id", "ended_at", "id"),
)

# The copies that a reservation had at its end. They are kept as long as its row is.
past_copies = _table(
    "past_copies",
    sa.Column("reservation", UUID, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("host", _text(MAX_PROVIDER_NAME_LENGTH), nullable=False, index=True),
    _required("placement", LONG_TEXT),
    clustered=True,
)

# One row and so one holder for each CPU: the key is what keeps two claims from sharing one.
cpus = _table(
    "cpus",
    _provider_key(),
    sa.Column("cpu", sa.Integer, primary_key=True),
    _required("core", sa.Integer),  # the lowest id among its threads
    _required("reserved", sa.Boolean),
    sa.Column("consumer_id", BIG_ID, sa.ForeignKey("consumers.id"), index=True),
    _flag("missing"),  # it is offline
    sa.Column("cache", sa.Integer),  # the lowest id that shares its L3, if the provider has several
    sa.CheckConstraint("consumer_id IS NULL OR NOT reserved", name="ck_cpus_reserved_is_free"),
    clustered=True,
)

pools = _table(
    "pools",
    sa.Column("name", NAME, primary_key=True),
    sa.Column("aggregate", UUID, nullable=False, unique=True),
    _required("hosts", LONG_TEXT),  # the host list, as it was written
    _required("host_count", sa.Integer),
    _required("cpu_manager_policy", NAME),
    sa.Column("kube_reserved_cpu", NAME),
    sa.Column("system_reserved_cpu", NAME),
    sa.Column("reserved_cpus", NAME),
    sa.Column("topology_policy", NAME),  # null is `dynamic`
    _flag("full_cores_only"),
    sa.Column("fleet_record", LONG_TEXT),  # as in `fleet_records`
    sa.Column("memory_manager_policy", NAME, nullable=False, server_default="none"),
    sa.Column("reserved_memory", LONG_TEXT),  # quantities, with spaces between them
    sa.Column("topology_scope", NAME, nullable=False, server_default="container"),
    sa.Index(None, "full_cores_only"),
)

# Every name in a pool's host list, whether or not that host exists yet.
pool_hosts = _table(
    "pool_hosts",
    sa.Column("host", _text(MAX_PROVIDER_NAME_LENGTH), primary_key=True),
    sa.Column("pool", NAME, sa.ForeignKey("pools.name"), nullable=False, index=True),
    sa.Column("short_name", _text(MAX_PROVIDER_NAME_LENGTH), index=True),  # hostlists.short_name
    clustered=True,
)

# Times are in milliseconds. See model/maintenance.py.
maintenance = _table(
    "maintenance",
    sa.Column("name", NAME, primary_key=True),
    _required("hosts", LONG_TEXT),  # the host list, as it was written
    _required("starts_at", sa.BigInteger),
    sa.Column("ends_at", sa.BigInteger, nullable=False, index=True),
    sa.Column("reason", NAME),
    sa.Column("domain", NAME),  # whose hosts those are, if it was given one
)

# Every name in a window's host list, so that a host which is retired and comes back is still in it.
maintenance_hosts = _table(
    "maintenance_hosts",
    sa.Column("maintenance", NAME, sa.ForeignKey("maintenance.name"), primary_key=True),
    sa.Column("host", _text(MAX_PROVIDER_NAME_LENGTH), primary_key=True, index=True),
    clustered=True,
)

# Its one row has the id 0, and exists only if the fleet has a topology.
topology = _table(
    "topology",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    _required("revision", sa.BigInteger),  # random: the key under which workers cache the map
    _required("levels", LONG_TEXT),  # a JSON list
)

# Those of the lowest level. See model/descriptions/topology.py.
domains = _table(
    "domains",
    sa.Column("name", NAME, primary_key=True),  # its whole path
    _required("number", sa.Integer),  # its position in the map
    _required("hosts", LONG_TEXT),  # the host list, as it was written
)

# Every name in a domain's host list, whether or not that host exists yet.
domain_hosts = _table(
    "domain_hosts",
    sa.Column("host", _text(MAX_PROVIDER_NAME_LENGTH), primary_key=True),
    sa.Column("domain", NAME, nullable=False, index=True),
    clustered=True,
)

# Rows that exist only to be locked, for rules that span trees.
named_locks = _table(
    "named_locks",
    sa.Column("lock_name", NAME, primary_key=True),
    _required("revision", sa.BigInteger),
)

tokens = _table(
    "tokens",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("digest", _text(64), nullable=False, unique=True),
    _required("name", NAME),
    _required("roles", NAME),
    sa.Column("project_id", NAME),
    _required("created_at", sa.DateTime),
    sa.Column("revoked_at", sa.DateTime),
    sa.Column("hosts", LONG_TEXT),  # the host list that an agent's token is bound to
    sa.Column("expires_at", sa.DateTime),
)
