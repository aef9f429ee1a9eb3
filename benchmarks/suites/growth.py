from collections import defaultdict
from dataclasses import replace

from benchmarks import chart
from benchmarks.lab import Lab
from benchmarks.report import Row
from benchmarks.suites.candidates import NOVA, NUMA, NUMA_FIRST
from benchmarks.workloads import measure

FACTORS: tuple[float, ...] = (0.5, 1, 2, 5, 10)
_LINES = {"median ms": "{}", "OpenStack median ms": "{} (OpenStack)"}


def run(lab: Lab) -> list[Row]:
    """The queries that have a limit, on fleets of growing size."""
    workloads = [
        replace(workload, hosts=round(workload.hosts * factor))
        for factor in FACTORS
        for workload in (NOVA, NUMA, NUMA_FIRST)
    ]
    measured = measure(lab if lab.peer_growth else replace(lab, peer=None), workloads)
    rows = sorted(measured, key=lambda row: str(row["workload"]))
    lines = defaultdict(list)
    for column, label in _LINES.items():
        for row in rows:
            if column in row:
                point = float(row["hosts"]), float(row[column])
                lines[label.format(row["workload"])].append(point)
    title = "Median time of a candidate query against the number of hosts"
    labels = chart.Labels(title, "hosts", "median ms")
    lab.chart.write_text(chart.svg(lines, labels, chart.LogarithmicAxis))
    return rows
