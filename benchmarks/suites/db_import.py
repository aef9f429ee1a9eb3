from collections.abc import Iterator

from benchmarks import shapes
from benchmarks.installations import OURS
from benchmarks.lab import Lab
from benchmarks.report import Row
from tests.support.storage.openstack_database import OpenStackDatabase

_HOSTS = 100_000


def run(lab: Lab) -> Iterator[Row]:
    """`db import` into a new database on the same engine, then `db verify` and `db export`.

    With --peer the other databases have the real schema of OpenStack Placement, and otherwise its
    columns.
    """
    with lab.source(shapes.busy, lab.scaled(_HOSTS)) as (fleet, source), lab.database() as target:
        cost = OURS.manage(target, "db", "import", source)
        check = OURS.manage(target, "db", "verify")
        with lab.database() as back:
            if lab.peer:
                lab.peer.manage(back, "db", "sync")
            else:
                OpenStackDatabase(back, keys=True)
            export = OURS.manage(target, "db", "export", back)
    counts = {"Hosts": len(fleet.hosts), "Allocations": fleet.rows["allocations"]}
    for name, each in {"import": cost, "verify": check, "export": export}.items():
        yield {"Command": f"`db {name}`", **counts, "Seconds": each.seconds, "MiB": each.peak_mib}
