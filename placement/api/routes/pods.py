"""What Kubernetes needs beside POST /schedule: verdicts, victims, adoption and correction."""

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import (
    CLAIMERS,
    CLAIMERS_AND_TENANTS,
    REPORTERS,
    Json,
    Reply,
    Routes,
)
from placement.api.routes import schedule
from placement.api.schemas.pods import Adoption, PodsSeen, VerdictsWanted, VictimsWanted
from placement.model.descriptions.applying import error_context
from placement.model.descriptions.pods import MemoryBlocks, PodReport
from placement.model.errors import Invalid
from placement.model.fleet.cpus import parse_cpu_list
from placement.model.requests.parsing import containers_of, parse
from placement.model.requests.victims import Evictable, Eviction
from placement.service.consumer_side.operations.adopt import adopt
from placement.service.consumer_side.operations.correct import correct
from placement.service.consumer_side.search import verdicts, victims

route = Routes(extension=extensions.KUBERNETES)

_MOST_CPUS = 2**17  # in all the lists of one host, in which init containers repeat some


@route(
    "POST /schedule/verdicts",
    "placement:schedule",
    allow=CLAIMERS_AND_TENANTS,
    body=Nested(VerdictsWanted),
)
def judge_hosts(call: Call) -> Reply:
    """Say of each of some hosts whether one consumer would fit it, and if not, why."""
    request = schedule.request_of(call, call.owner())
    found = call.search(verdicts.judge, request)
    refused = [
        {"cause": cause, "reason": words, "hosts": hosts}
        for (cause, words), hosts in found.refused.items()
    ]
    return Reply({"fitting": found.fitting, "refused": refused})


@route("POST /schedule/adopt", "placement:schedule:adopt", allow=CLAIMERS, body=Nested(Adoption))
def adopt_pod(call: Call) -> Reply:
    """Claim for a pod that is on its host already, whatever quotas and bookings say."""
    limits = call.settings.limits
    body = call.validated(schedule.sized_document(call))
    fields = {"containers": body["containers"], "hosts": [body["host"]]}
    request = parse(fields | {"consumers": [body["consumer"]]}, limits.max_group_terms)
    call.owner().require(body["consumer"]["project_id"], body["consumer"]["user_id"])
    return Reply(schedule.view(call.commit(adopt, request).placements[0]))


@route(
    "POST /schedule/victims",
    "placement:schedule:victims",
    allow=CLAIMERS,
    body=Nested(VictimsWanted),
)
def choose_victims(call: Call) -> Reply:
    """Say of each of some hosts whose leaving would make a pod fit, and change nothing."""
    body = call.validated(schedule.sized_document(call))
    hosts = {name: _eviction(name, each) for name, each in body["hosts"].items()}
    fields = {key: body[key] for key in ("containers", "project_id") if key in body}
    request = parse(fields | {"hosts": list(hosts)}, call.settings.limits.max_group_terms)
    found = call.search(
        victims.find, request, hosts, body.get("budgets", {}), body.get("promised", {})
    )
    answers = {name: {"victims": e.uuids, "violations": e.violations} for name, e in found.items()}
    return Reply({"hosts": answers})


def _eviction(host: str, fields: Json) -> Eviction:
    candidates = [
        Evictable(
            each["uuid"],
            each.get("frees", {}),
            tuple(sorted(set(each.get("budgets", ())))),
            each.get("required", False),
        )
        for each in fields["candidates"]
    ]
    if len({each.uuid for each in candidates}) < len(candidates):
        raise Invalid(f"hosts.{host}.candidates: the same uuid is given twice.")
    with error_context(f"hosts.{host}.earlier"):
        earlier = [containers_of({"containers": each}) for each in fields.get("earlier", ())]
    return Eviction(candidates, fields.get("short", {}), fields.get("most_violations", 0), earlier)


@route("POST /reports/pods", "placement:reports:pods", allow=REPORTERS, body=Nested(PodsSeen))
def correct_pods(call: Call) -> Reply:
    """Report what a host's kubelet has given to pods, and correct their claims."""
    body, cpus, count = call.body(), {}, 0
    for uuid, lists in body["pods"].items():
        cpus[uuid] = own = dict[str, frozenset[int]]()
        for name, text in lists.items():
            with error_context(f"pods.{uuid}.{name}"):
                own[name] = parse_cpu_list(text)
            if (count := count + len(own[name])) > _MOST_CPUS:
                raise Invalid(f"pods: the lists may have {_MOST_CPUS} CPUs in all.")
    memory = {
        uuid: {name: MemoryBlocks({*e["numa_nodes"]}, e["resources"]) for name, e in own.items()}
        for uuid, own in body.get("memory", {}).items()
    }
    report = PodReport(cpus, body.get("devices", {}), memory)
    found = call.commit(correct, body["host"], report).changes
    unclaimed = sorted(found.unclaimed)
    return Reply({"changes": found.sentences, "warnings": found.warnings, "unclaimed": unclaimed})
