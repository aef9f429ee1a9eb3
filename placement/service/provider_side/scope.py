"""What an agent's token may write: the trees of its own hosts, and exports."""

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


def bind(connection: sa.Connection, hosts: Container[str] | None) -> None:
    """Hold this transaction to these hosts. None leaves it free."""
    connection.execution_options(**{_OPTION: hosts})


def require_unbound(connection: sa.Connection, action: str) -> None:
    if _hosts(connection) is not None:
        raise OutOfScope(f"An agent's token cannot {action}.")


def require_root_name(connection: sa.Connection, name: str, *, or_export: bool = False) -> None:
    hosts = _hosts(connection)
    if (
        hosts is not None
        and name not in hosts
        and not (or_export and name.startswith(EXPORT_PREFIX))
    ):
        raise OutOfScope(f"This token may write only its own hosts, and {name} is not one of them.")


def require_provider(connection: sa.Connection, uuid: str, *, or_export: bool = False) -> None:
    if _hosts(connection) is not None:
        row = connection.execute(_ROOT_NAME, {"uuid": uuid}).first()
        if row is None:
            raise ProviderNotFound(uuid)
        require_root_name(connection, row.name, or_export=or_export and row.parent_id is None)


def _hosts(connection: sa.Connection) -> Container[str] | None:
    hosts: Container[str] | None = connection.get_execution_options().get(_OPTION)
    return hosts
