"""One whole move: claim the new place, run the user's command, and finish or cancel.

Whenever it cannot put the records right, both places stay held and its error says what to run.
"""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from placement.cli.moves import words
from placement.cli.moves.following import Outcome, Stale
from placement.cli.moves.shell import Shell
from placement.client import (
    Client,
    ClientError,
    Conflict,
    Moving,
    NotFound,
    NotMoving,
    Retries,
    Unavailable,
    Unreachable,
    shapes,
)
from placement.model.errors import PlacementError

T = TypeVar("T")
Facts = Mapping[str, Any]  # a move's `consumer`, `name`, `project_id`, `consumer_type` and `from`

_PATIENCE = Retries(attempts=22, first_pause=0.5, longest_pause=4)  # about a minute


class Mover:
    def __init__(self, client: Client, shell: Shell) -> None:
        self._client, self._shell = client, shell
        self._attempt: str | None = None  # of the last claim, so that no other move is ended

    def carry_out(self, move: shapes.Move, lead: str) -> Outcome:
        try:
            place = self.claim(move, allocations=move["allocations"], generation=move["generation"])
        except (Conflict, NotFound) as error:
            raise Stale(f"{words.who(move)}: {error.detail}") from error
        if not (is_held := self.complete(move, place, lead)):
            self._shell.say(words.released(move))
        return Outcome(move, is_held)

    def claim(self, move: Facts, **wanted: Any) -> shapes.Placement:
        """Claim a new place, which no other caller can take for its own, and return it."""
        consumer, attempt = move["consumer"], str(uuid.uuid4())
        self._attempt = attempt
        try:
            return self._patiently(lambda: self._client.move(consumer, attempt=attempt, **wanted))
        except (Unavailable, Unreachable) as error:
            raise PlacementError(
                f"{words.who(move)} was not moved, but may hold a new place: {error}. "
                f"To free that, run {words.ending(consumer, 'cancel')}."
            ) from error

    def complete(self, move: Facts, place: shapes.Placement, lead: str = "") -> bool:
        """Run the command, and finish the move. Return False if the consumer has been released.

        If the command fails, it cancels the move and raises PlacementError.
        """
        self._shell.say(lead + words.moving(move, place["host"]))
        ending = self._shell.run(move, place)
        if ending.was_killed:
            raise PlacementError(
                f"{ending.failure} It may have moved {words.who(move)} or not, so both places stay "
                f"held. {words.how_to_end(move['consumer'])}"
            )
        if ending.failure:
            raise PlacementError(f"{ending.failure} {self._cancel(move)}")
        return self._finish(move, place)

    def _finish(self, move: Facts, place: shapes.Placement) -> bool:
        """Free the old place. Return False if the consumer is gone."""
        try:
            now = self._end(move, self._client.finish_move)
        except NotFound:
            return False
        except ClientError as error:
            raise PlacementError(
                f"The command succeeded, but the move of {words.who(move)} is not finished: "
                f"{error}. To finish it, run {words.ending(move['consumer'], 'finish')}."
            ) from error
        if now["allocations"] != place["allocations"]:
            raise PlacementError(
                f"The command moved {words.who(move)} to {place['host']['name']}, but someone else "
                f"ended that move meanwhile. {_records(now)}"
            )
        return True

    def _cancel(self, move: Facts) -> str:
        """Free the new place, and return a sentence on how things stand."""
        try:
            now = self._end(move, self._client.cancel_move)
        except NotFound:
            return words.released(move)
        except ClientError as error:
            return (
                f"The move of {words.who(move)} is not cancelled: {error}. "
                f"To cancel it, run {words.ending(move['consumer'], 'cancel')}."
            )
        if now["moving_to"] or move["from"] not in now["hosts"]:
            return f"Someone else ended the move of {words.who(move)} meanwhile. {_records(now)}"
        return f"The move is cancelled, and {words.who(move)} stays on {move['from']['name']}."

    def _end(self, move: Facts, end: Callable[..., shapes.Consumer | None]) -> shapes.Consumer:
        """End the move that it has claimed, unless someone else has, and return the consumer."""

        def once() -> shapes.Consumer:
            with contextlib.suppress(Moving, NotMoving):
                if now := end(move["consumer"], attempt=self._attempt):
                    return now
            return self._client.get_consumer(move["consumer"])

        return self._patiently(once)

    def _patiently(self, call: Callable[[], T]) -> T:
        """Return the result of `call`, which it repeats during an outage until a signal comes."""
        signals = len(self._shell.signals)
        for done, pause in enumerate(_PATIENCE.pauses(_PATIENCE.attempts)):
            try:
                return call()
            except (Unavailable, Unreachable) as error:
                if len(self._shell.signals) > signals:
                    raise
                if not done:
                    self._shell.say(f"Waiting for the service. {error}")
                time.sleep(pause)
        return call()


def _records(consumer: shapes.Consumer) -> str:
    return f"{words.whereabouts(consumer)} Check where it runs."
