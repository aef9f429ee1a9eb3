"""Usage, summed by provider or by project."""

from collections import Counter
from collections.abc import Iterable

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import Json, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.schemas import bodies
from placement.api.schemas.fields import Symbol, Text
from placement.model.holdings.claims import UNKNOWN_TYPE, Usage
from placement.service.reads import consumers
from placement.service.reads.providers import inventories_of

route = Routes()

_ALL_TYPES = "all"
_FILTERS = (
    Parameter("project_id", "The project whose consumers count.", "research", required=True),
    Parameter("user_id", "Count only this user's consumers.", "batch"),
    Parameter(
        "consumer_type",
        "Count only this type, `unknown` for consumers without one, or `all` for a single sum.",
        "INSTANCE",
        since=versions.CONSUMER_TYPES,
    ),
)


@route("GET /resource_providers/{uuid}/usages", "placement:resource_providers:usages")
def show_provider_usages(call: Call, uuid: str) -> Reply:
    """Show how much of each of a provider's inventories is in use."""
    found = call.db.read_autocommit(inventories_of, uuid)
    return Reply({"resource_provider_generation": found.generation, "usages": found.used})


@route(
    "GET /usages",
    "placement:usages",
    allow="rule:admin_or_project_reader_or_service_api or rule:scheduler_api "
    "or (rule:tenant_api and project_id:%(project_id)s)",
    # The last value, which is the one that the handler reads if the key is repeated.
    target=lambda request: {"project_id": (request.args.getlist("project_id") or [""])[-1]},
    since=versions.PROJECT_USAGES,
    query=_FILTERS,
)
def show_project_usages(call: Call) -> Reply:
    """Show what a project's consumers hold in all."""
    query = call.query()
    project_id = bodies.check(Text(), query.last("project_id"), "project_id")
    user_id = bodies.check(Text(allow_none=True), query.last("user_id"), "user_id")
    consumer_type = query.last("consumer_type")
    if consumer_type not in (None, _ALL_TYPES, UNKNOWN_TYPE):
        bodies.check(Symbol(), consumer_type, "consumer_type")
    by_type = call.db.read(consumers.usage_by_type, project_id, user_id)
    if call.version < versions.CONSUMER_TYPES:
        return Reply({"usages": _sum(by_type.values()).resources})
    if consumer_type == _ALL_TYPES and by_type:
        by_type = {_ALL_TYPES: _sum(by_type.values())}
    views: Json = {
        name: usage.resources | {"consumer_count": usage.consumer_count}
        for name, usage in by_type.items()
        if consumer_type in (None, name)
    }
    return Reply({"usages": views})


def _sum(usages: Iterable[Usage]) -> Usage:
    count, resources = 0, Counter[str]()
    for usage in usages:
        count += usage.consumer_count
        resources.update(usage.resources)
    return Usage(count, dict(resources))
