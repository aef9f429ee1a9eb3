"""Verdicts on hosts, and the claims of pods."""

from placement.api.reference import sample_fleet
from placement.api.reference.areas import scheduling
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import array, keyed, number, record, text
from placement.api.routes import pods
from placement.model.errors import ConsumerTaken, NoRoom, NotFound
from placement.model.requests.verdicts import Cause

area = Area(
    "Kubernetes",
    "The routes behind `placement kube-extender` and `placement agent --kubelet-dir`. A pod is "
    "claimed by `POST /schedule` with `containers`, which predicts the kubelet's choice.",
    meanings={**scheduling.area.meanings, "host": "The name of the host."},
)

_HOST = text("compute-1", title="host")
_CONTAINERS = [{"name": "app", "resources": {"PCPU": 4}}]
_NO_HOST: dict[type[Exception], str] = {NotFound: "No host has that name."}

area.describe(
    pods.judge_hosts,
    Answer(
        200,
        "A verdict on each of the hosts.",
        record(
            fitting=keyed(_HOST, number(0.71)),
            refused=array(
                record(
                    cause=text(Cause.NO_ROOM.value) | {"enum": [each.value for each in Cause]},
                    reason=text("no NUMA node has 4 PCPU free"),
                    hosts=array(text("compute-2")),
                )
            ),
        ),
    ),
    meanings={
        "hosts": "Names of hosts.",
        "project_id": "The project whose quota applies, which is the token's unless given.",
        "fitting": "A score from 0 to 1 for each host that fits. Higher is better under "
        "`strategy`.",
        "refused": "The other hosts, by reason.",
        "cause": "The kind of reason. Only for `no_room` can it help to release something there.",
        "reason": "A few words, which name no host.",
    },
    example={"containers": _CONTAINERS, "hosts": ["compute-1", "compute-2"]},
)
area.describe(
    pods.adopt_pod,
    Answer(200, "The placement.", record(**scheduling.PLACEMENT)),
    notes="It ignores quotas, unit rules and a host's status, and puts a booking that it displaces "
    "at risk. The pod gets the kubelet's layout or, if the records allow none, any. The same "
    "request again gets the same answer. If the pod has a claim on this host and in this project "
    "under another `user_id` that starts with `kubernetes:`, it keeps what it holds and takes the "
    "new one, which must start so too.",
    meanings={
        "host": "The host: in a request, its name.",
        "consumer": "The pod's consumer: in an answer, its uuid.",
    },
    errors={
        NoRoom: "Other consumers hold too much of the host.",
        ConsumerTaken: "The consumer holds allocations that another request gave it.",
        **_NO_HOST,
    },
    example={
        "host": "compute-1",
        "containers": _CONTAINERS,
        "consumer": {
            "uuid": sample_fleet.POD,
            "project_id": "research",
            "user_id": "kubernetes:production",
            "consumer_type": "POD",
        },
    },
)
area.describe(
    pods.correct_pods,
    Answer(
        200,
        "The outcome.",
        record(
            changes=array(text(f"pod {sample_fleet.POD}: CPUs 4-7 -> 1-3,9.")),
            warnings=array(
                text("No pod is corrected, since there would be more claims than PCPU.")
            ),
        ),
    ),
    notes="It is one transaction, and changes only what is held on this host by consumers of "
    "the type `POD` and a `user_id` that starts with `kubernetes:`. One that is not listed keeps "
    "its amount, on other CPUs if it must.",
    meanings={
        "pods": "Kernel cpu lists by pod uid and container, as `entries` in `cpu_manager_state`.",
        "changes": "A line for each pod whose claim has changed.",
        "warnings": "What was left undone, and why.",
    },
    errors=_NO_HOST,
    example={"host": "compute-1", "pods": {sample_fleet.POD: {"app": "1-3,9"}}},
)
