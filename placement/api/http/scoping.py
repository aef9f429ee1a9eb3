"""Holding a provider-side write to the hosts that the caller's token is bound to."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from placement.api.http.call import Call
from placement.model import hostlists
from placement.model.identity import Identity
from placement.service.provider_side import scope

P = ParamSpec("P")
T = TypeVar("T")


def write(
    call: Call, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    return call.db.write(scoped(call, work), *args, **kwargs)


def scoped(
    call: Call, work: Callable[Concatenate[sa.Connection, P], T]
) -> Callable[Concatenate[sa.Connection, P], T]:
    assert call.identity is not None
    hosts = _writable_hosts(call.identity)

    def bound(connection: sa.Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        scope.bind(connection, hosts)
        return work(connection, *args, **kwargs)

    return bound


def _writable_hosts(identity: Identity) -> frozenset[str] | None:
    if identity.hosts is not None:
        return _expanded(identity.hosts)
    # Keystone's tokens name no hosts, so there the role alone lets its holder write none.
    roles = {role.lower() for role in identity.roles}
    return frozenset() if "agent" in roles and roles.isdisjoint({"admin", "service"}) else None


@functools.lru_cache(maxsize=16)
def _expanded(host_list: str) -> frozenset[str]:
    return frozenset(hostlists.expand(host_list))
