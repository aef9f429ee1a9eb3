"""Requests for plans, moves and resizes. Each returns its answer, or else its error."""

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import NUMA, schedule_body

MOVING, NOT_MOVING = "placement.consumer.moving", "placement.consumer.not_moving"
IMMOVABLE, UNSUITABLE = "placement.consumer.immovable", "placement.move.unsuitable"
STALE, OVER_QUOTA = "placement.concurrent_update", "placement.quota.exceeded"
NOT_FREE = "placement.undefined_code"
TENANT = {"token": "user:project", "roles": "tenant"}
WHOLE_HOST = schedule_body({"PGPU": 8})


def allocations_body(allocations):
    return {uuid_of(name): {"resources": held} for name, held in allocations.items()}


def sized(**resources):
    """The `groups` of a request of one group."""
    return {"app": {"resources": resources}}


def _outcome(response, key=None):
    if response.status_code >= 400:
        return error_of(response)
    return response.json[key] if key else response.json


def plan(api, expect=200, **body):
    return _outcome(api.post("/plans", body, expect=expect))


def move(api, name, expect=200, caller=None, **body):
    path = f"/consumers/{uuid_of(name)}/move"
    return _outcome(api.post(path, body or None, expect=expect, **caller or {}), "placement")


def finish(api, name, expect=200, caller=None, **body):
    path = f"/consumers/{uuid_of(name)}/move/finish"
    return _outcome(api.post(path, body or None, expect=expect, **caller or {}))


def cancel(api, name, expect=204, caller=None):
    api.delete(f"/consumers/{uuid_of(name)}/move", expect=expect, **caller or {})


def resize(api, name, groups, expect=200, caller=None, **more):
    path, body = f"/consumers/{uuid_of(name)}/resize", {"groups": groups} | more
    return _outcome(api.post(path, body, expect=expect, **caller or {}), "placement")


def shown(api, name, expect=200):
    return api.get(f"/consumers/{uuid_of(name)}", expect=expect).json


def pinned_host(api, name, first_cpu=0, gpus=(), **root):
    """Two NUMA nodes of four CPUs with ids. `gpus` has the node and the trait of each GPU."""
    api.provider(name, **root)
    for number in range(2):
        node = api.provider(f"{name}:numa{number}", name, [NUMA], PCPU=4)
        cores = [[first_cpu + 4 * number + each] for each in range(4)]
        api.put(f"/resource_providers/{node}/cpus", {"cores": cores}, expect=200)
    for number, (node, trait) in enumerate(gpus):
        api.provider(f"{name}:gpu{number}", f"{name}:numa{node}", [trait], PGPU=1)


def cpus_held(api, provider):
    """The CPU ids of each consumer, by its uuid."""
    return api.get(f"/resource_providers/{uuid_of(provider)}/cpus", expect=200).json["assigned"]


def fill(api, **jobs_by_host):
    """Hosts of 8 GPUs. The job `a0` is the first one on the host `a`."""
    for host, sizes in jobs_by_host.items():
        api.provider(host, PGPU=8)
        for number, size in enumerate(sizes):
            api.claim(f"{host}{number}", {host: {"PGPU": size}})


def carry_out(api, answer):
    for each in answer["moves"]:
        move(api, each["consumer"], allocations=each["allocations"], generation=each["generation"])
        finish(api, each["consumer"])
