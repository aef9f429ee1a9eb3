import re
from collections.abc import Iterator

from benchmarks import shapes
from benchmarks.installations import OURS
from benchmarks.lab import Lab
from benchmarks.report import Row
from tests.support.storage.openstack_database import OpenStackDatabase

_HOSTS = 50_000
_REPORTED = re.compile(r"^(Providers|Trait links|Consumers|Allocations): ([\d,]+)$", re.MULTILINE)


def run(lab: Lab) -> Iterator[Row]:
    """`db import` into a new database on the same engine, then `db verify` and `db export`.

    With --peer the other databases have the real schema of OpenStack Placement, and otherwise its
    columns.
    """
    with lab.source(shapes.busy, lab.scaled(_HOSTS)) as (_, source), lab.database() as target:
        cost = OURS.manage(target, "db", "import", source)
        check = OURS.manage(target, "db", "verify")
        with lab.database() as back:
            if lab.peer:
                lab.peer.manage(back, "db", "sync")
            else:
                OpenStackDatabase(back, keys=True)
            export = OURS.manage(target, "db", "export", back)
    copied = {name.lower(): int(n.replace(",", "")) for name, n in _REPORTED.findall(cost.output)}
    yield {
        **copied,
        "seconds": cost.seconds,
        "peak MiB": cost.peak_mib,
        "verify seconds": check.seconds,
        "verify MiB": check.peak_mib,
        "export seconds": export.seconds,
        "export MiB": export.peak_mib,
    }
