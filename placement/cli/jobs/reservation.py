"""The reservation under which a job runs: waiting for its window, and knowing when it ends."""

import time
from collections.abc import Callable
from datetime import datetime

from placement.cli import times
from placement.client import (
    Client,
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
    # A copy that is at risk may be healed onto this host.
    if host["root_provider_uuid"] not in hosts and not reservation["at_risk"]:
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
