"""Verdicts on hosts, and the claims of pods."""

from placement.api.reference import sample_fleet
from placement.api.reference.areas import scheduling
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import array, count, keyed, number, record, text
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
    pods.choose_victims,
    Answer(
        200,
        "The victims on each host where there are any that would do.",
        record(
            hosts=keyed(_HOST, record(victims=array(text(sample_fleet.POD)), violations=count(0)))
        ),
    ),
    notes="The victims are the fewest candidates that include the required ones, free what is "
    "`short`, cause at most `most_violations`, and whose release makes the kubelet admit the pod "
    "within its quota. Of equally few, it spares the later candidates. The hosts share a fixed "
    "amount of work for proving that. Where a host's share ends first, it gets the victims of a "
    "greedy choice, which may be more. If the whole search's budget ends once some host has "
    "victims, the remaining hosts are left out.",
    meanings={
        "hosts": "By the name of each host: in a request who may leave it, and in an answer who "
        "would have to.",
        "project_id": "The project whose quota applies, if any.",
        "promised": "Amounts by class that count against that quota too, such as those of pods "
        "that wait for their own victims.",
        "earlier": "The containers of pods that the kubelet admits first, in turn, before any "
        "victim has left. A host that one of them does not fit is left out.",
        "candidates": "At most 1,000 workloads that may leave, the least valuable first.",
        "uuid": "The workload's consumer. It need have no claim.",
        "frees": "What its leaving frees of whatever the caller counts itself, by any names.",
        "short": "What the victims must free together, by the names in `frees`.",
        "required": "Whether it must leave in any case.",
        "budgets": "Disruption budgets. A candidate lists those that it counts against, and the "
        "request gives how many disruptions each allows, which is otherwise none.",
        "most_violations": "The most `violations` that are allowed. It is 0 unless given.",
        "violations": "How many victims find one of their budgets used up by more valuable ones.",
        "victims": "The uuids of the candidates that would have to leave. There may be none.",
    },
    example={
        "containers": _CONTAINERS,
        "hosts": {"compute-1": {"candidates": [{"uuid": sample_fleet.POD}]}},
    },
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
            unclaimed=array(text(sample_fleet.POD)),
        ),
    ),
    notes="It is one transaction, and changes only what is held on this host by consumers of "
    "the type `POD` and a `user_id` that starts with `kubernetes:`. Only the classes that a pod "
    "has a claim of are corrected. A pod that is not listed keeps its amounts, elsewhere on the "
    "host if it must.",
    meanings={
        "pods": "Kernel cpu lists by pod uid and container, as `entries` in `cpu_manager_state`.",
        "devices": "Each device's NUMA node or null, by pod uid, class and the device plugin's "
        "id. An id is matched to a provider by its `gpu_ids` or its PCI address, and otherwise "
        "stands for any device on its node.",
        "memory": "Memory and huge pages, by pod uid and container.",
        "numa_nodes": "The kernel's ids of the NUMA nodes that give the container's memory.",
        "resources": "Amounts by class.",
        "changes": "A line for each class that has changed in a pod's claim.",
        "unclaimed": "The pods that have exclusive CPUs but no claim, less those whose claim has "
        "ended in the last two minutes.",
        "warnings": "What was left undone, and why.",
    },
    errors=_NO_HOST,
    example={"host": "compute-1", "pods": {sample_fleet.POD: {"app": "1-3,9"}}},
)
