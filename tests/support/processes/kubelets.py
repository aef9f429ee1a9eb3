"""A kubelet's checkpoints, in the form in which it writes them."""

import json

from placement.agent.kubelet.checkpoints import CPU_FILE, DEVICE_FILE, MEMORY_FILE

GPU = "nvidia.com/gpu"


def cpu_state(entries=None, policy="static", shared=""):
    """`entries` has CPU lists by pod and container."""
    return {CPU_FILE: {"policyName": policy, "defaultCpuSet": shared, "entries": entries}}


def memory_state(entries=None, policy="Static", reserved=(2**26, 2**26)):
    """`entries` has the NUMA nodes and the bytes of each type, by pod and container."""
    nodes = {n: {"memoryMap": {"memory": {"systemReserved": e}}} for n, e in enumerate(reserved)}
    blocks = {
        uid: {
            name: [{"numaAffinity": ids, "type": k, "size": size} for k, size in sizes.items()]
            for name, (ids, sizes) in containers.items()
        }
        for uid, containers in (entries or {}).items()
    }
    return {MEMORY_FILE: {"policyName": policy, "machineState": nodes, "entries": blocks}}


def device_state(healthy, entries=None, resource=GPU):
    """`entries` has the device ids on each NUMA node, by pod."""
    given = [
        {"PodUID": uid, "ContainerName": "c0", "ResourceName": resource, "DeviceIDs": by_node}
        for uid, by_node in (entries or {}).items()
    ]
    data = {"PodDeviceEntries": given or None, "RegisteredDevices": {resource: healthy}}
    return {DEVICE_FILE: {"Data": data}}


def write(folder, files):
    """Write the files, each of which is text or else JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
