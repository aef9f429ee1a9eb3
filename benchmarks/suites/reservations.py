"""Booking, and the earliest start, on a fleet that is booked up."""

import random
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from benchmarks import shapes
from benchmarks.client import Answer, BenchmarkError
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.model import clock

_HOSTS, _BOOKINGS_A_HOST, _GANG = 2000, 5, 100
_HOUR = 3600
_SLOT = "CUSTOM_FPGA_SLOT"
_OWNER = {"project_id": "p", "user_id": "u"}


def run(lab: Lab) -> Iterator[Row]:
    """POST /reservations on the four-node hosts of `schedule`, on one worker.

    From tomorrow, both FPGA slots of each host are booked five times, for 2 to 10 hours with up to
    3 hours between. The timed requests want a slot with a trait, 2 PCPU, memory and shared disk, on
    one NUMA node. The plain call wants that without the slot. The calls take turns, and what each
    has taken is freed, untimed. The first round is left out of the median.
    """
    hosts, start = lab.scaled(_HOSTS), round(time.time()) + 24 * _HOUR
    gang = max(1, min(_GANG, hosts // 20))
    with Lab(lab.engine).site(shapes.numa, hosts) as site, ExitStack() as running:
        with site.servers() as (filler,):
            _fill(filler, hosts, start)
        (server,) = running.enter_context(site.servers())
        book = partial(_book, server, start)
        calls = {
            "A plain schedule and claim": partial(_claim, server),
            f"A plain gang of {gang}": partial(_claim, server, gang),
            "Book 8 hours, after the others": partial(book, 201, 8, after=100),
            "Book 1 hour, between the others": partial(book, 201, 1, after=20),
            "Book the earliest 2 hours": partial(book, 201, 2, earliest=True),
            "Book the earliest 8 hours": partial(book, 201, 8, earliest=True),
            f"Book the earliest 8 hours for {gang}": partial(
                book, 201, 8, earliest=True, copies=gang
            ),
            "A refusal, with its earliest start": partial(book, 409, 8),
        }
        rounds = [[call().ms for call in calls.values()] for _ in range(1 + lab.runs)]
    heading = f"Call, among {hosts * _BOOKINGS_A_HOST:,} reservations"
    for name, (_, *times) in zip(calls, zip(*rounds, strict=True), strict=True):
        yield {heading: name, "ms": statistics.median(times)}
    yield {heading: "The slowest first call", "ms": max(rounds[0])}


def _fill(server: Server, hosts: int, first_start: int) -> None:
    chance = random.Random(0)
    for number in range(hosts):
        start, wanted = first_start, {"groups": {"app": {"resources": {_SLOT: 2, "PCPU": 1}}}}
        for _ in range(_BOOKINGS_A_HOST):
            window = {"start": _iso(start), "duration": chance.randrange(2 * _HOUR, 10 * _HOUR)}
            body = wanted | _OWNER | window | {"hosts": [f"server{number}"]}
            server.call("POST", "/reservations", body)
            start += window["duration"] + chance.randrange(3 * _HOUR)


def _request(**group: Any) -> dict[str, Any]:
    resources = {"PCPU": 2, "MEMORY_MB": 4096, "DISK_GB": 10} | group.pop("resources", {})
    groups = {"app": {"resources": resources, **group}}
    return {"groups": groups, "topology_policy": "single-numa-node"}


def _claim(server: Server, count: int = 1) -> Answer:
    consumers = [{"uuid": str(uuid.uuid4()), **_OWNER} for _ in range(count)]
    answer = server.call("POST", "/schedule", _request() | {"consumers": consumers})
    for each in consumers:
        server.call("DELETE", f"/allocations/{each['uuid']}")
    return answer


def _book(
    server: Server, start: int, status: int, hours: int, after: int = 0, **more: Any
) -> Answer:
    window = {"start": _iso(start + after * _HOUR), "duration": hours * _HOUR}
    body = _request(resources={_SLOT: 1}, required=["CUSTOM_FUNCTION_SSL"]) | _OWNER | window
    answer = server.call("POST", "/reservations", body | more, check=False)
    if answer.status == 201:
        server.call("DELETE", f"/reservations/{answer.json()['uuid']}")
    if answer.status != status:
        raise BenchmarkError(f"{window} gave {answer.status}: {answer.content[:300]!r}")
    return answer


def _iso(seconds: int) -> str:
    return clock.short_iso(seconds * 1000)
