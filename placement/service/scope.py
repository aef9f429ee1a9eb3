"""A write's scope: the hosts that its caller may change.

An agent's token is limited to the trees of its own hosts, and to exports. Each transaction is bound
to its caller's scope before it starts, and the provider side checks every write against that. A
transaction that was never bound is refused, so a route that forgets cannot write everything.
"""

from collections.abc import Container

import sqlalchemy as sa

from placement.db.tables import providers
from placement.model.errors import OutOfScope, ProviderNotFound
from placement.model.pools import EXPORT_PREFIX

_OPTION = "writable_hosts"
_root = providers.alias("root")
_ROOT_NAME = (
    sa.select(_root.c.name, providers.c.parent_id)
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


def bind(connection: sa.Connection, scope: Scope) -> None:
    connection.execution_options(**{_OPTION: scope})


def of(connection: sa.Connection) -> Scope:
    """Return the scope that the transaction is bound to, or raise ScopeNotBound."""
    scope: Scope | None = connection.get_execution_options().get(_OPTION)
    if scope is None:
        raise ScopeNotBound("This transaction has no scope, so it may write no provider.")
    return scope


def require_whole_fleet(connection: sa.Connection, action: str) -> None:
    if of(connection) is not WHOLE_FLEET:
        raise OutOfScope(f"An agent's token cannot {action}.")


def require_root_name(connection: sa.Connection, name: str, *, or_export: bool = False) -> None:
    """Raise OutOfScope unless the scope has this host, or with `or_export` it names an export."""
    if name not in of(connection) and not (or_export and name.startswith(EXPORT_PREFIX)):
        raise OutOfScope(f"This token may write only its own hosts, and {name} is not one of them.")


def require_provider(connection: sa.Connection, uuid: str, *, or_export: bool = False) -> None:
    """Raise OutOfScope unless the provider's tree is in the scope.

    With `or_export`, the root of an export is allowed too.
    """
    if of(connection) is not WHOLE_FLEET:
        row = connection.execute(_ROOT_NAME, {"uuid": uuid}).first()
        if row is None:
            raise ProviderNotFound(uuid)
        require_root_name(connection, row.name, or_export=or_export and row.parent_id is None)
