"""Requests to /reservations, a way to let time pass, and callers that race for one fleet."""

import contextlib
import functools
import itertools
import random
import time
import uuid
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from placement.client import AtRisk, Client, Conflict, Invalid, NoFit, NotFound
from placement.db import locks
from placement.db.tables import (
    bookings,
    consumers,
    copies,
    maintenance,
    past_bookings,
    reservations,
)
from placement.model.maintenance import NO_END
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import new_consumers, schedule_body
from tests.support.storage.racing import race

HOUR = 3600
NOT_ACTIVE, AT_RISK = "placement.reservation.not_active", "placement.reservation.at_risk"
ENDING, QUOTA_NEEDED = "placement.consumer.ending", "placement.quota.needed"


class Diary:
    """Books by whole hours. Hour 0 is half over, and `advance` moves on to later ones."""

    def __init__(self, api, database):
        self.api, self.database, self.hour = api, database, 0
        self._present = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=30)

    def at(self, hour):
        return f"{self._present + timedelta(hours=hour - self.hour):%Y-%m-%dT%H:%M:%SZ}"

    def body(self, name, resources, start, end, project="project", **fields):
        window = {"end": self.at(end)} | ({"start": self.at(start)} if start != self.hour else {})
        owner = {"uuid": uuid_of(name), "project_id": project, "user_id": "user"}
        return schedule_body(resources, **fields) | owner | window

    def book(self, name, resources, start, end, *, expect=201, **fields):
        body = self.body(name, resources, start, end, **fields)
        return self.api.post("/reservations", body, expect=expect).json

    def refusal(self, name, resources, start, end, **fields):
        return self.book(name, resources, start, end, expect=409, **fields)["errors"][0]

    def get(self, name, expect=200):
        return self.api.get(f"/reservations/{uuid_of(name)}", expect=expect).json

    def move_end(self, name, end, expect=200):
        body = {"end": self.at(end)}
        return self.api.put(f"/reservations/{uuid_of(name)}", body, expect=expect).json

    def cancel(self, name, expect=204):
        self.api.delete(f"/reservations/{uuid_of(name)}", expect=expect)

    def claim(self, name, *names, expect=200, **fields):
        """The placements of a claim of the reservation's copies, or else its error."""
        body = {"reservation": uuid_of(name), "consumers": new_consumers(names)} | fields
        answer = self.api.post("/schedule", body, expect=expect)
        return answer.json["placements"] if answer.status_code == 200 else error_of(answer)

    def heal(self, name):
        return self.api.post(f"/reservations/{uuid_of(name)}/heal", expect=200).json

    def maintain(self, name, hosts, start, end=None):
        window = {"start": self.at(start)} | ({"end": self.at(end)} if end else {})
        self.api.put(f"/maintenance/{name}", {"hosts": hosts, **window}, expect=200)

    def almost(self, hours):
        """The seconds until a little before so many hours have begun. See `round_ends_up`."""
        return hours * HOUR - 50 * 60

    def round_ends_up(self):
        """Move the end of every lease and living reservation on to a whole hour."""
        hour, base = HOUR * 1000, int(self._present.timestamp() * 1000)

        def round_up(connection):
            for column, *which in (
                (reservations.c.ends_at, reservations.c.ended == sa.false()),
                (consumers.c.expires_at,),
            ):
                ends = connection.scalars(sa.select(column).where(column.is_not(None), *which))
                for end in {each for each in ends if (base - each) % hour}:
                    locks.lock_every_tree(connection)
                    update = sa.update(column.table).where(column == end, *which)
                    connection.execute(update.values({column: end + (base - end) % hour}))

        self.database.write(round_up)

    def advance(self, hours):
        """Make every window and lease that much older. Nothing sweeps those that are over."""
        self.hour, passed = self.hour + hours, sa.literal(hours * HOUR * 1000, sa.BigInteger)

        def age(connection):
            locks.lock_named(connection, locks.MEMBERSHIP)
            locks.lock_every_tree(connection)
            for column in (
                *reservations.c["starts_at", "unlogged_start", "ends_at"],
                *maintenance.c["starts_at", "ends_at"],
                *past_bookings.c["started_at", "ended_at"],
                *(consumers.c.expires_at, bookings.c.ends_at, copies.c.changed_at),
            ):
                update = sa.update(column.table).where(column < NO_END)
                connection.execute(update.values({column: column - passed}))

        self.database.write(age)


def race_for_bookings(urls, seconds):
    """Assert that no slot has two holders while callers book, claim, extend, cancel and expire.

    Each notes the time for which it was promised a slot. No two such times on one slot may overlap.
    """
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(url, "admin")) for url in urls]
        clients[0].ensure_class("CUSTOM_SLOT")
        host = clients[0].create_provider("booked-host")["uuid"]
        for number in range(4):
            slot = clients[0].create_provider(f"booked-slot{number}", parent=host)["uuid"]
            clients[0].set_inventories(slot, {"CUSTOM_SLOT": {"total": 1}}, 0)
        clients[0].set_quota("booking", {"CUSTOM_SLOT": 1000})
        promises, deadline, kinds = [], time.time() + seconds, {"booked", "claimed"}

        def goes_on():
            return time.time() < deadline + 60 * (not kinds <= {each[-1] for each in promises})

        callers = [_ordinary_caller, *[_booking_caller] * 5]
        race(
            *(
                lambda each=each: each[0](each[1], random.Random(each[2]), goes_on, promises)
                for each in zip(callers, itertools.cycle(clients), itertools.count())
            )
        )
        for left in list(clients[0].reservations(project_id="booking")):
            with contextlib.suppress(NotFound):
                clients[0].cancel_reservation(left["uuid"])
    assert {kind for *_, kind in promises} >= kinds
    for one, other in itertools.pairwise(sorted(e for e in promises if e[1] < e[2])):
        assert one[0] != other[0] or one[2] <= other[1], (one, other)


_ONE_SLOT = {"groups": {"job": {"resources": {"CUSTOM_SLOT": 1}}}}
_OWNER = {"project_id": "booking", "user_id": "user"}


def _ordinary_caller(client, chance, goes_on, promises):
    while goes_on():
        consumer = {"uuid": str(uuid.uuid4()), **_OWNER}
        with contextlib.suppress(NoFit):
            (placement,) = client.schedule({**_ONE_SLOT, "consumers": [consumer]})["placements"]
            start = time.time()
            time.sleep(chance.uniform(0, 0.05))
            promises.append((*placement["allocations"], start, time.time(), "ordinary"))
            client.delete_allocations(consumer["uuid"])


def _booking_caller(client, chance, goes_on, promises):
    def moment(seconds):
        return datetime.fromtimestamp(seconds, UTC)

    def seconds_of(text):
        return datetime.fromisoformat(text).timestamp()

    while goes_on():
        window = {"start": moment(now := time.time()), "end": moment(now + 0.4), "earliest": True}
        try:
            made = client.create_reservation({**_ONE_SLOT, **_OWNER, **window})
        except (NoFit, Invalid):  # the window was over before the request was read
            continue
        start, end, kind = max(time.time(), seconds_of(made["start"])), seconds_of(made["end"]), ""
        with contextlib.suppress(Invalid, NoFit, NotFound):
            if chance.random() < 0.3:
                end = seconds_of(client.set_reservation_end(made["uuid"], moment(end + 0.2))["end"])
        if chance.random() < 0.7:
            time.sleep(max(0, start - time.time()) + 0.002)
            claim = {
                "reservation": made["uuid"],
                "consumers": [{"uuid": str(uuid.uuid4()), **_OWNER}],
            }
            try:
                client.schedule(claim)
                kind = "claimed"
            except Conflict as error:
                assert error.code == NOT_ACTIVE and time.time() >= end, error
        if chance.random() < 0.3:
            end = min(end, time.time())
            with contextlib.suppress(NotFound):
                client.cancel_reservation(made["uuid"])
        promises.append((*made["placements"][0]["allocations"], start, end, kind or "booked"))


def race_for_healing(urls, seconds):
    """Assert that no slot has two holders while hosts fail, and bookings heal beside claims.

    Each consumer notes for how long it has held its slot.
    """
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(url, "admin")) for url in urls]
        first, hosts = clients[0], []
        first.ensure_class("CUSTOM_BAY")
        for number in range(7):
            hosts.append(first.create_provider(f"healing{number}")["uuid"])
            first.set_inventories(hosts[-1], {"CUSTOM_BAY": {"total": 1}}, 0)
        first.set_quota("healing", {"CUSTOM_BAY": 1000})
        wanted = {"groups": {"job": {"resources": {"CUSTOM_BAY": 1}}}}
        owner = {"project_id": "healing", "user_id": "user"}
        booking = {**wanted, **owner, "copies": 2, "duration": HOUR}
        booked = [first.create_reservation(booking)["uuid"] for _ in range(2)]
        held, healed, deadline = [], [], time.time() + seconds

        def goes_on():
            return time.time() < deadline + 60 * (not (held and any(healed)))

        def fail(client, chance):
            host = chance.choice(hosts)
            client.set_status(host, enabled=False)
            time.sleep(chance.uniform(0, 0.1))
            client.set_status(host, enabled=True)

        def heal(client, chance):
            healed.append(client.heal_reservation(chance.choice(booked))["healed"])

        def claim(client, chance):
            kinds = *({"reservation": each} for each in booked), wanted, {**wanted, "duration": 600}
            pair = [{"uuid": str(uuid.uuid4()), **owner} for _ in range(chance.randint(1, 2))]
            with contextlib.suppress(NoFit, AtRisk):
                placements = client.schedule({**chance.choice(kinds), "consumers": pair})
                start = time.time()
                time.sleep(chance.uniform(0, 0.03))
                held.extend(
                    (e["host"]["name"], start, time.time()) for e in placements["placements"]
                )
                race(*(functools.partial(client.delete_allocations, e["uuid"]) for e in pair))

        def repeat(step, client, seed):
            chance = random.Random(seed)
            while goes_on():
                step(client, chance)

        steps = zip([fail, heal, heal, claim, claim, claim], itertools.cycle(clients), range(6))
        race(*(functools.partial(repeat, *each) for each in steps))
        left = list(first.reservations(project_id="healing"))
        assert sorted(each["uuid"] for each in left) == sorted(booked)
        assert len({own["host"]["name"] for each in left for own in each["placements"]}) == 4
        assert first.get_quota("healing")["used"] == {"CUSTOM_BAY": 4}
    assert held and any(healed)
    for one, other in itertools.pairwise(sorted(held)):
        assert one[0] != other[0] or one[2] <= other[1], (one, other)
