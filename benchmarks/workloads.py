"""Timing a candidate query as a scheduler would send it."""

import itertools
import statistics
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.fleet import Shape
from benchmarks.installations import Server
from benchmarks.lab import Lab, Site
from benchmarks.report import Row, agreed, compared, sides


@dataclass(frozen=True, slots=True)
class Workload:
    name: str
    shape: Shape
    hosts: int
    query: str  # {n} is an amount and {host} a uuid, which differ from one query to the next
    times_claims: bool = False  # of every candidate, and not the query itself
    peer_config: str = ""

    def path(self, turn: int, host: str = "") -> str:
        # Small enough to fit wherever 1 does, in nearly every fleet.
        return f"/allocation_candidates?{self.query.format(n=turn % 8 + 1, host=host)}"


def measure(lab: Lab, workloads: Iterable[Workload]) -> Iterator[Row]:
    """Neighbours that need the same fleet share it, but each gets new servers."""
    for (shape, hosts), alike in itertools.groupby(workloads, lambda w: (w.shape, w.hosts)):
        with lab.site(shape, lab.scaled(hosts)) as site:
            yield from (_measure(site, workload, lab.runs) for workload in alike)


def _measure(site: Site, workload: Workload, runs: int) -> Row:
    with site.servers(peer_config=workload.peer_config) as servers:
        schedulers = [_Scheduler(server, workload, site.fleet.hosts) for server in servers]
        for turn in range(1 + runs):
            counts = [scheduler.ask(turn) for scheduler in schedulers]
            found = agreed(f"Candidates for {workload.name}", counts)
        return {
            "Workload": workload.name,
            "Hosts": len(site.fleet.hosts),
            "Candidates": found,
            **compared("ms", [statistics.median(each.ms[1:]) for each in schedulers]),
            "First ms": schedulers[0].ms[0],
            **sides("MiB", [server.worker_peak_mib() for server in servers]),
        }


class _Scheduler:
    def __init__(self, server: Server, workload: Workload, hosts: Sequence[str]) -> None:
        self.ms: list[float] = []
        self._server, self._workload, self._hosts = server, workload, hosts
        self._candidates: list[Any] = []

    def ask(self, turn: int) -> int:
        """Write, and then query. Returns the number of candidates."""
        if self._candidates:
            self._claim_and_release(self._candidates[0])
        else:
            renamed = f"/resource_providers/{self._hosts[0]}"
            self._server.call("PUT", renamed, {"name": f"turn{turn}"})
        in_first_zone = self._hosts[2::2]
        answer = self._server.get(
            self._workload.path(turn, in_first_zone[turn % len(in_first_zone)])
        )
        self._candidates = answer.json()["allocation_requests"]
        if self._workload.times_claims:
            self.ms += map(self._claim_and_release, self._candidates)
        else:
            self.ms.append(answer.ms)
        return len(self._candidates)

    def _claim_and_release(self, candidate: dict[str, Any]) -> float:
        consumer = str(uuid.uuid4())
        claimed = self._server.claim(consumer, candidate)
        self._server.call("DELETE", f"/allocations/{consumer}")
        return claimed.ms
