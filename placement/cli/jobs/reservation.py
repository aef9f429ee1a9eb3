"""The reservation under which a job runs: waiting for its window, and knowing when it ends."""

import contextlib
import functools
import time
import uuid as uuids
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import cast

import psutil

from placement.cli import claiming, times
from placement.client import (
    ApiError,
    Client,
    ClientError,
    NotFound,
    Retries,
    Unavailable,
    Unreachable,
    shapes,
)
from placement.model.errors import Invalid, listed

_LONGEST_PAUSE = 30  # seconds, so that a cancellation is noticed during a long wait


def seconds_until(reservation: shapes.Reservation, moment: str) -> float:
    """Return the time from an answer until a moment in it, which needs no clock on this host."""
    then, now = map(datetime.fromisoformat, (moment, reservation["now"]))
    return (then - now).total_seconds()


def await_window(
    client: Client, uuid: str, host: shapes.Provider, warn: Callable[[object], None]
) -> shapes.Reservation:
    """Return the reservation once its window is open. The wait outlasts an outage."""
    reservation = client.get_reservation(uuid)
    hosts = {each["host"]["uuid"]: each["host"]["name"] for each in reservation["placements"]}
    if host["root_provider_uuid"] not in hosts:
        raise Invalid(
            f"Reservation {uuid} has no copy on {host['name']}, but on {listed(hosts.values())}."
        )
    if reservation["state"] == "pending":
        warn(f"Waiting until {times.shown(reservation['start'])}.")
    pause = seconds_until(reservation, reservation["start"])
    while reservation["state"] == "pending":
        time.sleep(min(pause, _LONGEST_PAUSE))
        try:
            reservation = client.get_reservation(uuid)
            pause = seconds_until(reservation, reservation["start"])
        except (Unreachable, Unavailable) as error:
            pause = max(1, error.retry_after)
    return reservation


@contextlib.contextmanager
def from_now(
    client: Client,
    wanted: shapes.ScheduleRequest,
    seconds: int,
    project: str | None,
    wait: float | None,
    warn: Callable[[object], None],
) -> Iterator[shapes.Reservation]:
    """Book a request from now and yield the reservation, then cancel it when the block ends."""
    uuid = str(uuids.uuid4())
    project, user = claiming.owner(client, project, None, psutil.Process().username)
    fields = {"uuid": uuid, "project_id": project, "user_id": user, "duration": seconds}
    request = cast(shapes.ReservationRequest, {**wanted, **fields})
    book = functools.partial(client.create_reservation, request)
    is_booked = True  # unless the service says no, since an answer can be lost
    try:
        try:
            booked = claiming.waiting(book, wait, warn)
        except ApiError as error:
            is_booked = error.is_in_doubt
            raise
        yield booked
    finally:
        try:
            if is_booked:
                client.with_options(timeout=5, retries=Retries(2)).cancel_reservation(uuid)
        except NotFound:
            pass
        except ClientError as error:
            warn(f"Cannot cancel reservation {uuid}, which stays until its end. {error}")
