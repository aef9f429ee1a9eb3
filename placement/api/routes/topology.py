"""The topology, and the room in its domains."""

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.http.parameters import DOMAIN
from placement.api.schemas.topology import TopologyFields
from placement.model.descriptions.topology import Topology
from placement.model.fleet.overview import DomainUsage
from placement.model.fleet.providers import MAX_CAPACITY
from placement.service.provider_side import topology
from placement.service.reads import topology as reads
from placement.service.reads import usage

route = Routes(extension=extensions.TOPOLOGY)

_RULE = "placement:topology"


@route("GET /topology", f"{_RULE}:show", allow=READERS_AND_TENANTS)
def show_topology(call: Call) -> Reply:
    """Show the topology as it was given."""
    return Reply(call.db.read(reads.get).fields())


@route("PUT /topology", f"{_RULE}:update", body=Nested(TopologyFields))
def replace_topology(call: Call) -> Reply:
    """Replace the whole topology."""
    wanted = Topology.of_fields(call.body())
    call.write(topology.replace, wanted, call.settings.limits)
    return Reply(wanted.fields())


@route("GET /topology/usage", f"{_RULE}:usage", allow=READERS_AND_TENANTS, query=(DOMAIN,))
def show_topology_usage(call: Call) -> Reply:
    """Show the hosts, capacity and use of each domain."""
    found = call.db.read(usage.by_domain, call.worker.cache, call.query().last("domain"))
    return Reply(found._asdict() | {"domains": [*map(_usage_view, found.domains)]})


def _usage_view(own: DomainUsage) -> Json:
    resources = {
        name: {key: min(total, MAX_CAPACITY) for key, total in sums.items()}
        for name, sums in sorted(own.resources.items())
    }
    return {key: getattr(own, key) for key in own.__slots__} | {"resources": resources}
