"""Pools."""

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.schemas import bodies
from placement.api.schemas.extended import POOL_NAME_FIELD, PoolChanges, PoolFields
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import Pool, PoolReport
from placement.model.errors import Invalid, NameNotFound
from placement.service.provider_side import pools
from placement.service.reads.pools import pool_report, pool_reports, pool_reports_for

route = Routes(extension=extensions.POOLS)

_RULE = "placement:pools"


@route(
    "GET /pools",
    f"{_RULE}:list",
    allow=READERS_AND_TENANTS,
    query=(
        Parameter(
            "host",
            "Only the pool that names this host. `waiting` and `similar_hosts` cover it alone.",
            "compute-1",
        ),
    ),
)
def list_pools(call: Call) -> Reply:
    """List the pools."""
    if (host := call.query().last("host")) is None:
        found = call.db.read(pool_reports)
    else:
        found = call.db.read_autocommit(pool_reports_for, host)
    return Reply({"pools": [_view(report) for report in found]})


@route("GET /pools/{name}", f"{_RULE}:show")
def show_pool(call: Call, name: str) -> Reply:
    """Show a pool, and which of its hosts are waiting to apply its policy."""
    return Reply(_view(call.db.read(pool_report, name)))


@route("PUT /pools/{name}", f"{_RULE}:update", body=Nested(PoolFields))
def replace_pool(call: Call, name: str) -> Reply:
    """Create or replace a pool. Hosts that report later join it then."""
    pool = Pool.of_settings(bodies.check(POOL_NAME_FIELD, name, "name"), call.body())
    return Reply(_view(call.write(pools.replace, pool, call.settings.limits)))


@route("PATCH /pools/{name}", f"{_RULE}:update", body=Nested(PoolChanges))
def update_pool(call: Call, name: str) -> Reply:
    """Change some of a pool's settings, or add and remove hosts, and keep all else."""
    body, limits = call.body(), call.settings.limits
    added, removed = (
        hostlists.expand(body[key], limits.max_hosts) if key in body else []
        for key in ("add_hosts", "remove_hosts")
    )
    if "hosts" in body and (added or removed):
        raise Invalid("hosts: it cannot go with add_hosts or remove_hosts.")

    def change(old: Pool | None) -> Pool:
        if old is None:
            if "hosts" not in body:
                raise NameNotFound("pool", [name], advice="Give `hosts` to create it.")
            return Pool.of_settings(bodies.check(POOL_NAME_FIELD, name, "name"), body)
        hosts = hostlists.edited(old.hosts, added, removed)
        return Pool.of_settings(name, old.given_settings | {"hosts": hosts} | body)

    return Reply(_view(call.write(pools.update, name, change, limits)))


@route("DELETE /pools/{name}", f"{_RULE}:delete")
def delete_pool(call: Call, name: str) -> Reply:
    """Delete a pool. Its hosts stay, and go back to the default policies."""
    call.write(pools.delete, name)
    return NO_CONTENT


def _view(report: PoolReport) -> Json:
    return {
        "name": report.pool.name,
        "aggregate": report.pool.aggregate,
        **report.pool.settings,
        "host_count": report.host_count,
        "member_count": report.member_count,
        "waiting": report.waiting,
        "similar_hosts": report.similar_hosts,
    }
