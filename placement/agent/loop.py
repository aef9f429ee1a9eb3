"""The agent's main loop, which keeps reporting through errors."""

import random
import time
from collections.abc import Callable, Sequence

from placement.agent.reporter import Outcome
from placement.client import ApiError, Unavailable, Unreachable
from placement.model.errors import PlacementError

_FIRST_PAUSE_SECONDS = 1.0


def run(
    report: Callable[[], Outcome],
    interval: float,
    log: Callable[[str], None],
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Call `report` about every `interval` seconds, and never return.

    While the service is unavailable it retries sooner, with exponential backoff up to `interval`,
    which it adds to any Retry-After. A warning is logged when it first appears, not in every round,
    and one more line is logged when the last warning clears.
    """
    last_warnings: Sequence[str] = ()
    backoff = _FIRST_PAUSE_SECONDS
    while True:
        retry_after = 0.0
        try:
            outcome, pause, backoff = report(), interval, _FIRST_PAUSE_SECONDS
        except (Unreachable, Unavailable) as error:
            pause, retry_after = min(backoff, interval), error.retry_after
            outcome, backoff = Outcome(warnings=[_message(error)]), pause * 2
        except PlacementError as error:
            outcome, pause = Outcome(warnings=[_message(error)]), interval
        for line in lines(outcome):
            if line not in last_warnings:
                log(line)
        if last_warnings and not outcome.warnings:
            log("All is reported.")
        last_warnings = outcome.warnings
        # Jitter, so that a fleet that started or failed together does not stay in step.
        sleep(retry_after + pause * random.uniform(0.8, 1))


def lines(outcome: Outcome) -> list[str]:
    """Return the log lines for one report."""
    return [*outcome.changes, *outcome.warnings]


def _message(error: PlacementError) -> str:
    """Return the error's text without the request id, which would make each failure look new."""
    return error.detail if isinstance(error, ApiError) else str(error)
