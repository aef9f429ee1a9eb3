"""Reporting for ever, through whatever goes wrong."""

import random
import time
from collections.abc import Callable, Sequence

from placement.agent.reconcile.agent import Outcome
from placement.client import ApiError, Unavailable, Unreachable
from placement.model.errors import PlacementError

_FIRST_PAUSE_SECONDS = 1.0


def run(
    report: Callable[[], Outcome],
    interval: float,
    say: Callable[[str], None],
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """A trouble is said when it begins and when the last one ends, not in every round."""
    troubles: Sequence[str] = ()
    back_off = _FIRST_PAUSE_SECONDS
    while True:
        try:
            outcome, pause, back_off = report(), interval, _FIRST_PAUSE_SECONDS
        except (Unreachable, Unavailable) as error:
            pause = min(back_off, interval)
            outcome, back_off = Outcome(warnings=[_words(error)]), pause * 2
        except PlacementError as error:
            outcome, pause = Outcome(warnings=[_words(error)]), interval
        for line in lines(outcome):
            if line not in troubles:
                say(line)
        if troubles and not outcome.warnings:
            say("All is reported.")
        troubles = outcome.warnings
        # Spread, so that a fleet that started or failed together does not stay in step.
        sleep(pause * random.uniform(0.8, 1))


def lines(outcome: Outcome) -> list[str]:
    return [*outcome.warnings, *(f"Updated {name}." for name in outcome.changed)]


def _words(error: PlacementError) -> str:
    """Without the request's id, which would make each failure look new."""
    return error.detail if isinstance(error, ApiError) else str(error)
