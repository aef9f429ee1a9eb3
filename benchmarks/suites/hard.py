from collections.abc import Iterator
from dataclasses import replace

from benchmarks import shapes
from benchmarks.lab import Lab
from benchmarks.report import Row
from benchmarks.workloads import Workload, measure

_HOSTS = 50_000
_EVERY_HOST = (
    f"required={shapes.HOST_TRAITS[-1]}&member_of={shapes.ZONES[0]}"
    "&root_required=!COMPUTE_STATUS_DISABLED&limit=1000"
)
_CASES = {
    "The fleet is 99% full": "MEMORY_MB:8192,DISK_GB:40",
    "Three hosts have the trait": f"MEMORY_MB:512,DISK_GB:40&required={shapes.RARE_TRAIT}",
    "Nothing fits": "MEMORY_MB:512,DISK_GB:3000",
}


def run(lab: Lab) -> Iterator[Row]:
    """Nova's query where `limit` cannot end the search early.

    In each case a single condition rules hosts out: memory, the trait, or disk.
    """
    workloads = (
        Workload(name, shapes.crowded, _HOSTS, f"resources=VCPU:{{n}},{rest}&{_EVERY_HOST}")
        for name, rest in _CASES.items()
    )
    for row in measure(replace(lab, peer=None), workloads):
        yield {heading: row[heading] for heading in ("Workload", "Hosts", "Candidates", "ms")}
