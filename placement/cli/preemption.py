"""The options --preemptible and --preempt of `run` and `schedule`, and the wait for victims."""

import argparse
import contextlib
import signal
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, NoReturn

from placement.cli import times
from placement.model.errors import Invalid, listed

if TYPE_CHECKING:
    from placement.client import Client, shapes

_RULED_OUT = {"duration": "--for", "reservation": "--reservation"}

TITLE = "preemption"  # of its options in --help


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(TITLE).add_mutually_exclusive_group().add_argument
    meaning = "let the room be taken back, with the rest of the lease as notice"
    add("--preemptible", action="store_true", help=meaning)
    meaning = "if nothing else fits, take the room of preemptible claims, and wait until they leave"
    add("--preempt", action="store_true", help=meaning)


def fields(arguments: argparse.Namespace) -> "shapes.ScheduleRequest":
    """Return the option that was given as a request's field, or raise Invalid if it cannot be."""
    if not (arguments.preemptible or arguments.preempt):
        return {}
    option = "--preempt" if arguments.preempt else "--preemptible"
    for key, other in _RULED_OUT.items():
        if getattr(arguments, key):
            raise Invalid(f"{option} cannot go with {other}, whose room is booked.")
    if arguments.preempt:
        return {"preempt": True}
    if not arguments.ttl:
        raise Invalid("--preemptible needs --ttl, which is the most notice that the claim gets.")
    return {"preemptible": True}


def schedule(
    client: "Client", request: "shapes.ScheduleRequest", warn: Callable[[object], None]
) -> "shapes.Schedule":
    """Return the answer to a request. If it preempts, this says so and waits for the victims.

    The wait has no limit but theirs: notice is not taken back, so to stop early would waste it.
    """
    if not request.get("preempt"):
        return client.schedule(request)
    announced: list[datetime] = []

    def announce(hold: "shapes.Hold") -> None:
        ready_at = datetime.fromisoformat(hold["ready_at"])
        if not announced or ready_at > announced[-1]:
            announced.append(ready_at)
            warn(_waiting_for(hold))

    with _exiting_by_exception():
        return client.preempt(request, on_hold=announce)


def _waiting_for(hold: "shapes.Hold") -> str:
    count, until = hold["victim_count"], times.shown(hold["ready_at"])
    who = f": {listed(victims)}" if (victims := hold.get("victims")) else ""
    claims = "claim" if count == 1 else "claims"
    return f"Waiting until {until} at the latest for {count} preempted {claims} to leave{who}."


@contextlib.contextmanager
def _exiting_by_exception() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, unless they are ignored."""
    fatal = [e for e in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(e) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _exit(number: int, _frame: object) -> NoReturn:
    raise SystemExit(128 + number)
