from collections import defaultdict
from dataclasses import replace

from benchmarks import chart
from benchmarks.lab import Lab
from benchmarks.report import Row
from benchmarks.suites.candidates import NOVA, NUMA, NUMA_FIRST
from benchmarks.workloads import measure

FACTORS: tuple[float, ...] = (0.5, 2, 10)


def run(lab: Lab) -> list[Row]:
    """The queries that have a limit, on fleets of growing size."""
    workloads = [
        replace(workload, hosts=round(workload.hosts * factor))
        for factor in FACTORS
        for workload in (NOVA, NUMA, NUMA_FIRST)
    ]
    lines = defaultdict(list)
    for row in measure(replace(lab, peer=None), workloads):
        lines[str(row["Workload"])].append((int(row["Hosts"]), float(row["ms"])))
    title = "Median time of a candidate query against the number of hosts"
    labels = chart.Labels(title, "hosts", "median ms")
    lab.draw("growth.svg", chart.svg(lines, labels, chart.LogarithmicAxis))
    return [
        {"Workload": name, "From hosts": few, "To hosts": many, "Times as long": last / first}
        for name, ((few, first), *_, (many, last)) in lines.items()
    ]
