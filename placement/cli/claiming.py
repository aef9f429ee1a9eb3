"""What `run` and `schedule` share in making a claim: whose it is, and waiting until it is given."""

import math
import random
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from placement.cli import explanations, times
from placement.model.requests.scheduling import MAX_LEASE_SECONDS

if TYPE_CHECKING:
    from placement.client import Client, NoFit, QuotaExceeded, shapes

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0  # seconds
_OUTAGE = "an outage"
PROJECT_HELP = "whose usage it counts as (default: a tenant's project, or else your user name)"
lease_length = times.whole_seconds(1, MAX_LEASE_SECONDS)


def add_wait_option(add: Callable[..., object]) -> None:
    add(
        "--wait",
        nargs="?",
        type=times.duration,
        const=math.inf,
        metavar="DURATION",
        help="wait for room or quota, for ever or for as long as 90s, 10m or 2h",
    )


def add_for_option(add: Callable[..., object]) -> None:
    add(
        "--for",
        dest="duration",
        type=times.window_length,
        metavar="DURATION",
        help="end for sure after this long, such as 2h, and so use what is booked for later",
    )


def owner(
    client: "Client", project: str | None, user: str | None, login: Callable[[], str]
) -> tuple[str, str]:
    """Return the project and the user of a claim.

    Each is the one given, or else the only one that the token may claim for, or else `login()`.
    """
    if project and user:
        return project, user
    only = client.identity()["schedules_for"]
    return project or only["project_id"] or login(), user or only["user_id"] or login()


def new_consumer(
    uuid: str, project: str, user: str, kind: str, name: str | None
) -> "shapes.NewConsumer":
    found: shapes.NewConsumer
    found = {"uuid": uuid, "project_id": project, "user_id": user, "consumer_type": kind}
    return {**found, "name": name} if name else found


def waiting(
    claim: Callable[[], T],
    seconds: float | None,
    warn: Callable[[object], None],
    *,
    is_resumed: bool = False,
) -> T:
    """Return the result of `claim`, which it calls again for some `seconds` while that may help.

    It pauses by exponential back-off with jitter, and says why whenever the cause changes. Once it
    waits, or from the start if it `is_resumed`, it also outlasts an outage of the service. In the
    end it raises the last refusal.
    """
    from placement.client import AtRisk, Busy, NoFit, QuotaExceeded, Unavailable, Unreachable

    deadline, pause, last_cause = time.monotonic() + (seconds or 0), _FIRST_PAUSE, None
    while True:
        try:
            return claim()
        except (AtRisk, NoFit, QuotaExceeded, Unavailable, Unreachable) as error:
            left, retry_after = deadline - time.monotonic(), error.retry_after
            if isinstance(error, NoFit):
                cause = error.explanation["blocked_by"]
                may_help = error.explanation["ever_fits"] is not False
            elif isinstance(error, QuotaExceeded):
                cause = f"{error.quota['limit']} {error.quota['resource_class']}"
                may_help = _ever_fits(error)
            elif isinstance(error, AtRisk):
                cause, may_help = error.detail, True  # until the window is over
            else:
                has_begun = is_resumed or last_cause is not None
                cause, may_help = _OUTAGE, has_begun or isinstance(error, Busy)
            if left <= 0 or not may_help:
                if seconds and (last_cause or cause != _OUTAGE):
                    warn("The time to wait is over." if left <= 0 else "Waiting cannot help.")
                raise
            if cause != last_cause:
                hint = explanations.hint(error.explanation) if isinstance(error, NoFit) else ""
                warn(f"Waiting. {getattr(error, 'detail', error)} {hint}".rstrip())
        time.sleep(min(left, retry_after + pause * random.uniform(0.5, 1)))
        pause, last_cause = min(2 * pause, _LONGEST_PAUSE), cause


def _ever_fits(error: "QuotaExceeded") -> bool:
    """Return whether the quota, and the fleet as far as is known, allow it with nothing held."""
    is_within = error.quota["wanted"] <= error.quota["limit"]
    return error.explanation["ever_fits"] is not False if error.explanation else is_within


def when(error: "NoFit") -> str:
    """Return a sentence on when a refused reservation would fit."""
    if not error.earliest_start:
        return "No later start fits, as the fleet is claimed now."
    start = times.shown(error.earliest_start)
    if error.earliest_start_exact:
        return f"The earliest start that fits is {start}."
    return f"It fits from {start}. The search for an earlier start took too many steps."
