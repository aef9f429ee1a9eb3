"""Agents' reports."""

from placement.api.reference.areas import applying, pools, states
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import array, flag, keyed, nullable, record, text
from placement.api.routes import reports
from placement.model import errors

area = Area(
    "Agents' reports",
    "The routes behind `placement agent`. The service keeps a record of each report, and the next "
    "changes only what that record has. Hardware that a report lacks is marked as missing, and "
    "keeps its allocations and whatever others have set on it.",
    meanings={
        **pools.area.meanings,
        **{name: applying.area.meanings[name] for name in ("action", "kind", "host", "details")},
        **states.area.meanings,
        "pool": "The pool whose host list has exactly this name, or null.",
        "similar_hosts": "If it is in no pool: the listed names that differ from it only in case "
        "or by a domain, each with its pool.",
        "reporter": "Tells apart two machines with one name.",
        "providers": "The host's root, and then those beneath it, parents first.",
        "name": "The name. That of a provider beneath the root starts with the root's and a colon.",
        "parent": "The name of an earlier provider.",
        "inventories": "By class. An amount that is null could not be measured, and stays.",
        "total": "The amount that the hardware has.",
        "reserved": "The amount, or the CPU ids, that are never given out.",
        "traits": "The traits of the hardware. Custom ones are created as needed.",
        "cpus": "The online CPUs. Their ids are recorded if the provider reports `PCPU`.",
        "caches": "The ids of the CPUs that share each L3 cache.",
        "unusable": "Those of the reserved CPUs that the host's container may not use. They go "
        "off offer at once, even while a change of the reserved CPUs waits.",
        "distances": "From a NUMA node to each node of the host, by the kernel's node ids.",
        "gpu_ids": "What CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES calls the GPU.",
        "exports": "The network file systems that the host can write to. Null leaves them alone.",
        "size": "In GiB, or null if it could not be measured.",
        "aliases": "Other names, which other hosts may know the export by.",
        "file_system": "Tells apart several file systems that have one server and one path.",
        "has_disk": "Whether the host's own disk lies in it. What consumers still hold of the "
        "host's `DISK_GB` is then reserved on the export.",
        "protocol": "`nfs`, `smb`, `ceph`, `lustre` or `glusterfs`.",
        "fsids": "The ids that every client sees of the file system, by their kind: `nfs3`, "
        "`nfs4`, `ceph` (the cluster's) or `smb`.",
        "is_own": "Whether the host serves it from a disk of its own.",
        "apart_from": "Other exports of the report that the host takes for other file systems, "
        "though their names and sizes are alike.",
        "separate": "True to offer it whole, beside the exports that hold it back or share its "
        "Ceph cluster.",
        "same_as": "The uuid of an export that is the same space. One of the two is then offered, "
        "to the hosts of both.",
        "policy_error": "Why the pool's policy does not fit the host, which keeps its present "
        "policy.",
        "changes": "What differed.",
        "warnings": "What was left undone, and why.",
        "settled": "False if the same report can do more once consumers are released.",
    },
)

area.describe(
    reports.show_report_settings,
    Answer(
        200,
        "The settings.",
        record(
            pool=nullable(text("pinned")),
            **pools.POLICIES,
            similar_hosts=keyed(text("compute-1.example.org", title="host"), text("pinned")),
        ),
    ),
)
area.describe(
    reports.report_host,
    Answer(
        200,
        "The outcome.",
        record(
            changes=array(applying.CHANGE),
            warnings=array(text("compute-1:numa0 has 2 PCPU now. The 4 allocated stay.")),
            waiting=states.STATUS["properties"]["waiting"],
            settled=flag(True),
        ),
    ),
    notes="The tree is written in one transaction, and the exports in a second. Unused "
    "exports that stand for the volumes of Kubernetes pods are deleted.",
    errors={
        errors.HeartbeatConflict: "Another reporter's heartbeat has not run out.",
        errors.DuplicateProvider: "A provider that no agent made has the host's name.",
        errors.Conflict: "The host is not a root, or there would be fewer CPU ids than `PCPU`.",
    },
    example={
        "reporter": "edge-1",
        "ttl": 90,
        "providers": [
            {"name": "edge-1"},
            {
                "name": "edge-1:numa0",
                "parent": "edge-1",
                "inventories": {"VCPU": {"total": 2}, "MEMORY_MB": {"total": 8192}},
                "traits": ["HW_NUMA_ROOT"],
                "cpus": {"cores": [[0, 1]]},
            },
        ],
        "exports": [{"name": "export:192.0.2.5:/data", "size": 2000}],
    },
)
area.describe(
    reports.decide_export,
    Answer(200, "The export's new status.", states.STATUS),
    notes="Of the exports that may be one space, one is offered. The others are held back: they "
    "are `missing`, and their `waiting` says why. What is said here lasts through later reports. "
    "A body with neither field forgets all that was said of the export.",
    errors={errors.Invalid: "A provider is no export that an agent has reported."},
    example={"separate": True},
)
