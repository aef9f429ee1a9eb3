import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.fleet import Fleet
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row

_HOSTS = 1000
_CLIENTS = 16
_WORKERS = 4
_CLAIMS_PER_ROUND = 5 * _CLIENTS
_ACCEPTED = HTTPStatus.NO_CONTENT


def run(lab: Lab) -> Iterator[Row]:
    """Claims from 16 clients on 4 workers, each for a host and the one shared disk pool.

    Every claim fits. Only accepted ones count towards the rate, and none is sent again.
    """
    count = lab.runs * _CLAIMS_PER_ROUND
    with lab.site(shapes.one_pool, lab.scaled(_HOSTS)) as site, site.servers(_WORKERS) as servers:
        results = [_measure(server, site.fleet, count) for server in servers]
    for name, (statuses, rate) in zip(("This service", "OpenStack"), results, strict=False):
        yield {
            "Service": name,
            "Claims": count,
            "Refused": _refusals(statuses),
            "Accepted a second": rate,
        }


def _measure(server: Server, fleet: Fleet, count: int) -> tuple[Counter[int], float]:
    """The statuses of the answers, and the accepted claims a second."""
    (pool,) = fleet.pools

    def claim(number: int) -> int:
        allocations = {
            fleet.hosts[number % len(fleet.hosts)]: {"resources": {"VCPU": 1, "MEMORY_MB": 512}},
            pool: {"resources": {"DISK_GB": 1}},
        }
        return server.claim(str(uuid.uuid4()), {"allocations": allocations}, check=False).status

    with ThreadPoolExecutor(_CLIENTS) as clients:
        warm_up = Counter(clients.map(claim, range(_CLAIMS_PER_ROUND)))
        start = time.perf_counter()
        statuses = Counter(clients.map(claim, range(count)))
        seconds = time.perf_counter() - start
    accepted = (warm_up + statuses)[_ACCEPTED]
    used = server.get(f"/resource_providers/{pool}/usages").json()["usages"]["DISK_GB"]
    if used != accepted:
        raise BenchmarkError(f"{accepted} claims of 1 GB were accepted, but {used} GB are in use.")
    return statuses, statuses[_ACCEPTED] / seconds


def _refusals(statuses: Counter[int]) -> str:
    refused = sorted(statuses.keys() - {_ACCEPTED})
    return ", ".join(f"{statuses[status]:,} with {status}" for status in refused) or "none"
