"""A provider's exact CPUs."""

from collections.abc import Callable

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import REPORTERS, Json, Reply, Routes
from placement.api.schemas.extended import Cpus
from placement.model.fleet.cpus import CpuTopology, format_cpu_list
from placement.service.provider_side import cpus
from placement.service.reads.cpus import topology

route = Routes(extension=extensions.CPU_IDS)

_PATH = "/resource_providers/{uuid}/cpus"
_RULE = "placement:resource_providers:cpus"


@route(f"GET {_PATH}", f"{_RULE}:show")
def show_cpus(call: Call, uuid: str) -> Reply:
    """Show a provider's cores, its reserved CPUs, and which consumer has which."""
    return _reply(call, call.db.read(topology, uuid))


@route(f"PUT {_PATH}", f"{_RULE}:update", allow=REPORTERS, body=Nested(Cpus))
def replace_cpus(call: Call, uuid: str) -> Reply:
    """Report a provider's cores. Every PCPU claim on it then gets exact ids."""
    body = call.body_for_provider(uuid)
    reserved, generation = set(body.get("reserved", ())), body.get("resource_provider_generation")
    return _reply(call, call.write(cpus.replace, uuid, body["cores"], reserved, generation))


def view(
    sees: Callable[[str], bool],
    cores: list[list[int]],
    reserved: list[int],
    offline: list[int],
    assigned: dict[str, list[int]],
) -> Json:
    """Return the CPUs. Those of consumers that the caller may not see are in one nameless list."""
    lists = {uuid: format_cpu_list(ids) for uuid, ids in assigned.items() if sees(uuid)}
    held = {cpu for core in cores for cpu in core}.intersection(offline) if offline else set()
    shown: Json = {"cores": cores, "reserved": reserved, "assigned": lists, "offline": sorted(held)}
    shown["missing"] = [cpu for cpu in offline if cpu not in held]
    if hidden := [cpu for uuid, ids in assigned.items() if uuid not in lists for cpu in ids]:
        shown["assigned_to_others"] = format_cpu_list(hidden)
    return shown


def _reply(call: Call, found: CpuTopology) -> Reply:
    body = view(
        call.sees(found.assigned), found.cores, found.reserved, found.offline, found.assigned
    )
    return Reply(body | {"resource_provider_generation": found.generation})
