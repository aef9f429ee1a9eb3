import statistics
from collections.abc import Iterator

from benchmarks import shapes
from benchmarks.lab import Lab
from benchmarks.report import Row, agreed, compared

# By the member of the answer that holds the items.
READS = {
    "resource_providers": "/resource_providers?in_tree={}",
    **{
        part: f"/resource_providers/{{}}/{part}"
        for part in ("inventories", "traits", "aggregates", "allocations")
    },
}
_HOSTS = 5000
_HOSTS_PER_ROUND = 20


def run(lab: Lab) -> Iterator[Row]:
    """What each compute node asks every minute, for hosts picked at random."""
    with lab.site(shapes.flat, lab.scaled(_HOSTS)) as site, site.servers() as servers:
        hosts = site.fleet.random.choices(site.fleet.hosts, k=1 + lab.runs * _HOSTS_PER_ROUND)
        for member, path in READS.items():
            _, *rounds = ([server.get(path.format(host)) for server in servers] for host in hosts)
            by_server = list(zip(*rounds, strict=True))
            items = [sum(len(answer.json()[member]) for answer in each) for each in by_server]
            medians = [statistics.median(answer.ms for answer in each) for each in by_server]
            agreed(f"Items in {member}", items)
            yield {"GET": f"`{path.format('{uuid}')}`", **compared("ms", medians)}
