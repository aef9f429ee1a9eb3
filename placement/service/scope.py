"""A write's scope: the hosts that its caller may change.

An agent's token is limited to the trees of its own hosts, and to exports' disk space. Each
transaction is bound to its caller's scope before it starts, and the provider side checks every
write against that. A transaction that was never bound is refused, so a route that forgets cannot
write everything.
"""

from collections.abc import Container, Iterable, Set

import sqlalchemy as sa

from placement.db.connection.transaction import Transaction
from placement.db.tables import providers
from placement.model.descriptions.pools import EXPORT_PREFIX
from placement.model.errors import OutOfScope, ProviderNotFound, listed
from placement.model.fleet.hardware import DISK_GB
from placement.model.fleet.providers import Provider
from placement.model.names import SHARES_VIA_AGGREGATE

_root = providers.alias("root")
_ROOT_NAME = (
    sa.select(*_root.c["name", "reported_name"], providers.c.parent_id)
    .join_from(providers, _root, _root.c.id == providers.c.root_id)
    .where(providers.c.uuid == sa.bindparam("uuid"))
)


class _EveryHost:
    def __contains__(self, name: object) -> bool:
        return True


Scope = Container[str]  # of the names of roots
WHOLE_FLEET: Scope = _EveryHost()


class ScopeNotBound(RuntimeError):
    """A write ran without a scope. It is a bug: no request can cause it."""


def of(connection: sa.Connection) -> Scope:
    """Return the scope that the transaction is bound to, or raise ScopeNotBound."""
    if (scope := Transaction.of(connection).scope) is None:
        raise ScopeNotBound("This transaction has no scope, so it may write no provider.")
    return scope


def require_whole_fleet(connection: sa.Connection, action: str) -> None:
    if of(connection) is not WHOLE_FLEET:
        raise OutOfScope(f"An agent's token cannot {action}.")


def require_root_name(connection: sa.Connection, name: str, *, or_export: bool = False) -> None:
    """Raise OutOfScope unless the scope has this host, or with `or_export` it names an export."""
    if name not in of(connection) and not (or_export and name.startswith(EXPORT_PREFIX)):
        raise OutOfScope(
            f"This token may write only its own hosts, and {name} is not one of them. "
            "A name must match exactly, in its case and its domain too."
        )


def require_provider(connection: sa.Connection, uuid: str, *, or_export: bool = False) -> None:
    """Raise OutOfScope unless the provider's tree is in the scope.

    With `or_export`, the root of an export is allowed too.
    """
    if of(connection) is not WHOLE_FLEET:
        row = connection.execute(_ROOT_NAME, {"uuid": uuid}).first()
        if row is None:
            raise ProviderNotFound(uuid)
        may_be_export = or_export and row.parent_id is None
        if not (may_be_export and (row.reported_name or "").startswith(EXPORT_PREFIX)):
            require_root_name(connection, row.name, or_export=may_be_export)


def require_export_classes(
    connection: sa.Connection, provider: Provider, changed: Iterable[str]
) -> None:
    """Raise OutOfScope if an agent's token would change any class but DISK_GB on an export.

    What an export has is offered with every host that mounts it, and those are not the token's.
    """
    if _is_shared_export(connection, provider) and (others := set(changed) - {DISK_GB}):
        raise OutOfScope(
            f"On an export, an agent's token may write only {DISK_GB}, and not {listed(others)}."
        )


def require_export_traits(
    connection: sa.Connection, provider: Provider, added: Set[str], removed: Set[str]
) -> None:
    """Raise OutOfScope if an agent's token would do more to an export's traits than share it."""
    if _is_shared_export(connection, provider) and (
        others := added - {SHARES_VIA_AGGREGATE} | removed
    ):
        raise OutOfScope(
            f"On an export, an agent's token may only add {SHARES_VIA_AGGREGATE}, and not change "
            f"{listed(others)}."
        )


def _is_shared_export(connection: sa.Connection, provider: Provider) -> bool:
    """Return True if a provider that the transaction may write is in none of its scope's hosts."""
    return provider.parent_uuid is None and provider.name not in of(connection)
