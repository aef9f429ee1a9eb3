"""What the log of events costs claims and reports, and how soon a follower hears of one."""

import itertools
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.installations import OURS
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.client import Client
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.support.calls.scheduling import schedule_body

_HOSTS, _AGENTS, _READERS, _CLIENTS, _CALLS_A_ROUND = 20_000, 1000, 100, 8, 30
_WAIT_SECONDS, _SETTLING_SECONDS = 60, 2


def run(lab: Lab) -> Iterator[Row]:
    """One worker with four threads, on hosts of two NUMA nodes that a fleet file has made."""
    with lab.database() as url:
        with closing(Database(DatabaseSettings(url))) as database:
            database.write(schema.sync)
        with (
            OURS.serve(url, 1, threads=4) as server,
            Client(server.url, "admin", timeout=600) as client,
        ):
            node = {"traits": ["HW_NUMA_ROOT"], "inventories": {"PCPU": {"total": 64}}}
            nodes = [node | {"name": f"$host:numa{number}"} for number in range(2)]
            hosts = f"host[1-{lab.scaled(_HOSTS)}]"
            client.apply_fleet({"trees": [{"hosts": hosts, "descendants": nodes}]})
            heading = f"Call, on {sum(1 for _ in client.events()):,} events"
            for call, ms in _times(client, lab):
                yield {heading: call, "ms": ms}


def _times(client: Client, lab: Lab) -> Iterator[tuple[str, float]]:
    def median(call: Callable[[], object]) -> float:
        return statistics.median(_ms(call) for _ in range(lab.runs * _CALLS_A_ROUND))

    def claim() -> None:
        client.schedule(schedule_body({"PCPU": 1}, [str(uuid.uuid4())], strategy="spread"))

    def hear_of_a_quota(limit: int) -> float:
        told = threads.submit(client.list_events, last=0, kind="quota", wait=_WAIT_SECONDS)
        time.sleep(0.25 + limit / 37)  # at another moment between two polls each time
        client.set_quota("project", {"VCPU": limit})
        return _ms(told.result)

    yield "A page of 100", median(lambda: client.list_events(limit=100))
    yield "The last 20 of one host", median(lambda: client.list_events(host="host2", last=20))
    yield "Schedule and claim", median(claim)
    with ThreadPoolExecutor(_READERS + 1) as threads:
        for _ in range(_READERS):
            threads.submit(client.list_events, last=0, kind="pool", wait=_WAIT_SECONDS)
        time.sleep(_SETTLING_SECONDS)
        yield f"The same, while {_READERS} readers wait", median(claim)
        delay = statistics.median(map(hear_of_a_quota, range(lab.runs)))
        yield "From a change until its reader has it", delay
        client.set_pool("enough", {"hosts": "none"})
    yield _changed_reports(client, lab.scaled(_AGENTS))


def _changed_reports(client: Client, agents: int) -> tuple[str, float]:
    def report(number: int, total: int) -> None:
        root = {"name": f"agent{number}", "inventories": {"VCPU": {"total": total}}}
        client.report({"reporter": "agent", "ttl": 3600, "providers": [root]})

    with ThreadPoolExecutor(_CLIENTS) as clients:
        _, changed = (
            _ms(
                lambda total=total: list(
                    clients.map(report, range(agents), itertools.repeat(total))
                )
            )
            for total in (8, 4)
        )
    return f"All of {agents:,} agents' changed reports, {_CLIENTS} at a time", changed


def _ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000
