"""What `placement run` hands its command of the GPUs and the memory that it has claimed."""

import json
import os
import sys
from pathlib import Path

import pytest

from placement.model.descriptions.applying import uuid_of
from placement.model.fleet.hardware import PASSTHROUGH_ONLY
from tests.support.processes.jobs import finish, printed_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="placement run needs Linux")

NVIDIA, AMD = "CUSTOM_PCI_VENDOR_10DE", "CUSTOM_PCI_VENDOR_1002"
VFIO = f"{NVIDIA} {PASSTHROUGH_ONLY}"
CUDA, ROCR, HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
NODE_ID = min(
    (int(each.name[4:]) for each in Path("/sys/devices/system/node").glob("node*")), default=0
)
INHERITED = {CUDA: "7", HIP: "7"}


def report(client, gpus, node_id=NODE_ID):
    node = {"name": f"host:numa{node_id}", "parent": "host", "traits": ["HW_NUMA_ROOT"]}
    devices = [
        {"name": f"host:gpu:0000:0{bus}:00.0", "parent": node["name"], "traits": traits.split()}
        | {"inventories": {"PGPU": {"total": 1}}, "gpu_ids": ids}
        for bus, (traits, ids) in enumerate(gpus)
    ]
    providers = [{"name": "host"}, node | {"inventories": {"MEMORY_MB": {"total": 64}}}, *devices]
    client.report({"reporter": "r", "ttl": 600, "providers": providers})


TWO_NVIDIA = [(NVIDIA, ["GPU-a"]), (NVIDIA, ["GPU-b"])]
MIXED = [(NVIDIA, ["GPU-a"]), (AMD, ["GPU-c", "GPU-d"])]
CASES = {
    "two GPUs": (TWO_NVIDIA, "PGPU=2", "", {CUDA: "GPU-a,GPU-b", HIP: "7"}),
    "indexes": (
        [(AMD, []), (NVIDIA, ["1"])], "PGPU=1", f"--required={NVIDIA}",
        {CUDA: "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", HIP: "7"}),
    "AMD's": ([(AMD, ["GPU-c"])], "PGPU=1", "", {ROCR: "GPU-c"}),
    "AMD's beside NVIDIA's": (
        MIXED, "PGPU=1", f"--required={AMD}", {CUDA: "", ROCR: "GPU-c,GPU-d", HIP: "0,1"}),
    "UUIDs as indexes": (
        [(VFIO, []), *TWO_NVIDIA], "PGPU=2", "--gpu-ids=index",
        {CUDA: "0,1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", HIP: "7"}),
    "AMD's with indexes": (
        [(AMD, ["GPU-c"])], "PGPU=1", "--gpu-ids=index", {ROCR: "GPU-c", HIP: "0"}),
    "not the one for virtual machines": (
        [(VFIO, []), (NVIDIA, ["GPU-b"]), (VFIO, [])], "PGPU=1", "", {CUDA: "GPU-b", HIP: "7"}),
    "none": (MIXED, "MEMORY_MB=1", "", {CUDA: "", ROCR: "", HIP: "7"}),
    "none, and asked to inherit": (MIXED, "MEMORY_MB=1", "--gpu-ids=inherit", INHERITED),
    "none, confined": (MIXED, "MEMORY_MB=1", "--confine", {CUDA: "", ROCR: "", HIP: "7"}),
}  # fmt: skip


def environment_of(start, resources, options):
    script = "import json, os; print(json.dumps(dict(os.environ)))"
    launcher = ["env", *(f"{name}={value}" for name, value in INHERITED.items())]
    process = start(
        sys.executable, "-c", script, resources=resources, options=options, launcher=launcher
    )
    status, output, errors = finish(process)
    assert status == 0, errors
    return json.loads(output), errors


def of_gpus(environment):
    return {name: value for name, value in environment.items() if "_DEVICE" in name}


@pytest.mark.parametrize(("gpus", "resources", "options", "told"), CASES.values(), ids=list(CASES))
def test_the_command_sees_exactly_its_gpus(start, client, gpus, resources, options, told):
    report(client, gpus)

    environment, errors = environment_of(start, resources, options)

    assert (of_gpus(environment), errors) == (told, "")


def claim_of(provider):
    allocations = {uuid_of(provider): {"resources": {"PGPU": 1}}}
    return {"allocations": allocations, "project_id": "p", "user_id": "u", "consumer_type": "JOB"}


def test_it_is_told_where_its_claim_lies_and_not_of_anothers_gpu(start, client):
    report(client, TWO_NVIDIA)
    other = claim_of("host:gpu:0000:00:00.0") | {"consumer_generation": None}
    client.set_allocations(uuid_of("other"), other)

    told, _ = environment_of(start, "PGPU=1", "")

    assert (told[CUDA], told["PLACEMENT_PCI_ADDRESSES"]) == ("GPU-b", "0000:01:00.0")
    assert told["PLACEMENT_NUMA_NODES"] == str(NODE_ID)
    assert environment_of(start, "PGPU=1", "--gpu-ids=index")[0][CUDA] == "1"


REFUSALS = {
    "only a GPU for virtual machines": ([(VFIO, [])], "", "does not fit on host"),
    "one of two without ids": ([(AMD, []), (AMD, [])], "", "cannot be kept to host:gpu"),
    "indexes beside a GPU that CUDA may count": (
        [(NVIDIA, []), (f"{NVIDIA} CUSTOM_A", ["GPU-b"])], "--required=CUSTOM_A --gpu-ids=index",
        "not started or lent to a virtual machine: 0000:00:00.0"),
}  # fmt: skip


@pytest.mark.parametrize(("gpus", "options", "cause"), REFUSALS.values(), ids=list(REFUSALS))
def test_it_is_not_started_on_what_may_be_the_wrong_gpu(start, client, gpus, options, cause):
    report(client, gpus)

    status, _, errors = finish(start("true", resources="PGPU=1", options=options))

    assert (status, list(client.consumers())) == (125, [])
    assert cause in errors


def test_a_command_that_starts_a_virtual_machine_can_ask_for_its_gpu(start, client):
    report(client, [(NVIDIA, ["GPU-a"]), (VFIO, [])])

    told, _ = environment_of(start, "PGPU=1", f"--required={NVIDIA},{PASSTHROUGH_ONLY}")

    assert (told[CUDA], told["PLACEMENT_PCI_ADDRESSES"]) == ("", "0000:01:00.0")


def test_a_gpu_without_an_id_is_a_warning_and_under_confine_a_failure(start, client):
    report(client, [(AMD, []), (NVIDIA, ["GPU-b"])])

    environment, errors = environment_of(start, "PGPU=1", f"--required={AMD}")
    assert (environment[CUDA], "cannot be kept to host:gpu" in errors) == ("", True)
    assert finish(start("true", resources="PGPU=2", options="--confine"))[0] == 125
    assert list(client.consumers()) == []


def test_a_claim_that_is_moved_to_another_gpu_stops_the_command(start, client):
    report(client, TWO_NVIDIA)
    process = start("sh", "-c", "echo $$; exec sleep 600", resources="PGPU=1", options="--ttl=4")
    printed_processes(process)
    (held,) = client.consumers()
    (free,) = {"0000:00:00.0", "0000:01:00.0"} - {*held["pci_addresses"]["job"]}

    moved = claim_of(f"host:gpu:{free}") | {"consumer_generation": held["consumer_generation"]}
    client.set_allocations(held["uuid"], moved)

    status, _, errors = finish(process)
    assert (status, "has lost its devices" in errors) == (125, True)


@pytest.mark.skipif(not os.path.exists("/proc/self/numa_maps"), reason="the kernel has no NUMA")
@pytest.mark.parametrize(
    ("resources", "options", "policy"),
    [
        ("MEMORY_MB=8", "--confine", f"bind:{NODE_ID}"),
        ("PGPU=1", "--confine", f"bind:{NODE_ID}"),
        ("MEMORY_MB=8", "", "default"),
    ],
)
def test_memory_is_bound_only_under_confine(start, client, resources, options, policy):
    report(client, TWO_NVIDIA)

    status, output, errors = finish(
        start("cat", "/proc/self/numa_maps", resources=resources, options=options)
    )

    assert (status, errors) == (0, "")
    assert {line.split()[1] for line in output.splitlines()} == {policy}


def test_memory_on_a_node_that_this_machine_lacks_is_refused(start, client):
    report(client, [], node_id=1000)

    status, _, errors = finish(start("true", resources="MEMORY_MB=1", options="--confine"))

    assert (status, "whose memory this process cannot use: 1000" in errors) == (125, True)
