"""Carrying out a plan, and planning again whenever the fleet turns out to differ from it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from placement.cli.moves import words
from placement.cli.moves.shell import Shell
from placement.client import Client, shapes
from placement.model.errors import PlacementError
from placement.model.plans import StoppedBy, out_of_turn

_MOST_STALE_PLANS = 5  # in a row, without a move between them


class Stale(PlacementError):
    """The next move no longer suits the fleet. Nothing has been done for it."""


class Outcome(NamedTuple):
    move: shapes.Move  # as it was made
    as_planned: bool


class Carrier(Protocol):
    def carry_out(self, move: shapes.Move, lead: str) -> Outcome:
        """Make a move, and return what came of it. `lead` starts its line of progress.

        It raises Stale before it has done anything, and another PlacementError for a failure.
        """


class Follower:
    def __init__(self, client: Client, shell: Shell, carrier: Carrier) -> None:
        self.made: list[shapes.Move] = []
        self._client, self._shell, self._carrier = client, shell, carrier

    def follow(
        self, request: shapes.PlanRequest, is_worthwhile: Callable[[shapes.Plan], bool]
    ) -> shapes.Plan:
        """Make moves until a fresh plan has none to make, and return what was done, as a plan.

        So the result is true of the fleet as it is afterwards, whatever others did meanwhile.
        """
        first = plan = self._plan(request)
        stale_plans = 0
        while plan["moves"] and len(self.made) < request["max_moves"] and is_worthwhile(plan):
            before = len(self.made)
            try:
                self._make(request, plan)
            except Stale as error:
                self._shell.require_no_signal()
                stale_plans = 1 if len(self.made) > before else stale_plans + 1
                if stale_plans == _MOST_STALE_PLANS:
                    raise PlacementError(f"{stale_plans} plans in a row failed. {error}") from error
                self._shell.say(f"Planning again. {error}")
            else:
                stale_plans = 0
            plan = self._plan(request)
        return self._result(first, plan, len(self.made) == request["max_moves"])

    def _plan(self, request: shapes.PlanRequest) -> shapes.Plan:
        """Return a plan for what is left. With no move left, it serves only to show the fleet."""
        fixed = request["fixed"].copy()
        if moved := [each["consumer"] for each in self.made]:
            fixed["consumers"] = [*fixed.get("consumers", ()), *moved]
        left = max(request["max_moves"] - len(self.made), 1)
        return self._client.plan({**request, "fixed": fixed, "max_moves": left})

    def _make(self, request: shapes.PlanRequest, plan: shapes.Plan) -> None:
        """Make the moves, up to one that does not go as planned, since the later rely on it."""
        total = len(self.made) + len(plan["moves"])
        places = plan.get("how_many_before", 0)
        for move in plan["moves"]:
            with self._shell.holding_signals():
                made, as_planned = self._carrier.carry_out(move, f"[{len(self.made) + 1}/{total}] ")
                self.made.append(made)
            self._shell.require_no_signal()
            if "room_for" in request and (count := self._count(request["room_for"])) is not None:
                if made["to"] != move["to"]:
                    made["gain"] = count - places
                places += move["gain"]
                if as_planned and count < places and len(self.made) < total:
                    raise Stale(f"The request has {words.counted(count, 'place')}, not {places:,}.")
            if not as_planned:
                return

    def _count(self, wanted: shapes.ScheduleRequest) -> int | None:
        """Return the places that a request has now, or None if the service has only a bound."""
        answer = self._client.schedule({**wanted, "count": True})
        return answer["how_many"] if answer["how_many_exact"] else None

    def _result(self, first: shapes.Plan, last: shapes.Plan, is_spent: bool) -> shapes.Plan:
        """Return the moves that were made, with the fleet as the `last` plan found it."""
        result: shapes.Plan = {
            **last,
            "moves": self.made,
            "achieved": last["achieved"] and not last["moves"],
            "stopped_by": StoppedBy.MAX_MOVES if is_spent and last["moves"] else last["stopped_by"],
        }
        if "stuck" in last:
            moved, stuck = ({e["consumer"] for e in each} for each in (self.made, last["stuck"]))
            result["moves"] = [{**e, "gain": 0} if e["consumer"] in stuck else e for e in self.made]
            result["stuck"] = [
                *(_strayed(e) if e["consumer"] in moved else e for e in last["stuck"]),
                *(_left(e) for e in last["moves"] if e["gain"]),
            ]
        else:
            result["how_many_before"] = first["how_many_before"]
            result["how_many"] = last["how_many_before"]
        return result


def _strayed(stuck: shapes.Stuck) -> shapes.Stuck:
    """Return one that has been moved, and that the service was therefore told to leave alone."""
    return {
        **stuck,
        "reason": "It ended up here instead, and no consumer is moved twice.",
        "certain": False,
    }


def _left(move: shapes.Move) -> shapes.Stuck:
    """Return one whose move was not made."""
    return {
        "consumer": move["consumer"],
        "name": move["name"],
        "host": move["from"],
        "reason": out_of_turn(StoppedBy.MAX_MOVES),
        "certain": False,
    }
