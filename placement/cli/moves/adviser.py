"""One move of a consumer whose owner writes the allocations, as Nova does. It claims nothing."""

from placement.cli.commands.queries import totals_of
from placement.cli.moves import words
from placement.cli.moves.following import Outcome, Stale
from placement.cli.moves.shell import Shell
from placement.client import Client, NotFound, shapes
from placement.model.errors import PlacementError


class Adviser:
    def __init__(self, client: Client, shell: Shell) -> None:
        self._client, self._shell = client, shell

    def carry_out(self, move: shapes.Move, lead: str) -> Outcome:
        """Run the command, and return the move to the place that the consumer really got."""
        who, source = words.who(move), move["from"]
        before = self._on_source(move)
        if not (old := before.get(move["consumer"])):
            raise Stale(f"{who} is no longer on {source['name']}.")
        if old["consumer_generation"] != move["generation"]:
            raise Stale(f"{who} has changed.")
        self._shell.say(lead + words.moving(move, move["to"]))
        ending = self._shell.run(move, {"host": move["to"], "allocations": move["allocations"]})
        if ending.failure:
            raise PlacementError(f"{ending.failure} Check where {who} runs.")
        self._require_freed(move, before)
        try:
            now = self._client.get_consumer(move["consumer"])
        except NotFound:
            self._shell.say(words.released(move))
            return Outcome(move, False)
        held, host = now["allocations"], next(iter(now["hosts"]), move["to"])
        if host != move["to"]:
            self._shell.say(f"{who} went to {host['name']} instead.")
        made: shapes.Move = {**move, "to": host, "allocations": held, "resources": totals_of(held)}
        return Outcome(made, held == move["allocations"])

    def _require_freed(self, move: shapes.Move, before: dict[str, shapes.Consumer]) -> None:
        """Raise PlacementError if the old place is still held, since later moves may need it."""
        who, source, after = words.who(move), move["from"]["name"], self._on_source(move)
        if move["consumer"] in after:
            raise PlacementError(
                f"The command succeeded, but {who} is still on {source}. With --advise, it must "
                "wait until the move is over and the allocations have been rewritten."
            )
        for uuid in after.keys() - before.keys():
            if after[uuid]["allocations"] == before[move["consumer"]]["allocations"]:
                raise PlacementError(
                    f"{who} has left {source}, but a new consumer, {uuid}, holds its place there. "
                    "If that is Nova's migration, the command must wait for it and confirm it."
                )

    def _on_source(self, move: shapes.Move) -> dict[str, shapes.Consumer]:
        return {each["uuid"]: each for each in self._client.consumers(host=move["from"]["uuid"])}
