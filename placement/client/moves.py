"""The routes that plan moves, and that move and resize a consumer."""

from collections.abc import Mapping, Sequence
from typing import cast

from placement.client import shapes
from placement.client.core import Core, given, path


class MoveRoutes(Core):
    def plan(self, request: shapes.PlanRequest) -> shapes.Plan:
        """Return the moves that make room for a request, or that empty hosts. It only reads."""
        return cast(shapes.Plan, self.request("POST", "/plans", request, repeatable=True))

    def move(
        self,
        uuid: str,
        *,
        allocations: Mapping[str, shapes.Allocation] | None = None,
        generation: int | None = None,
        hosts: Sequence[str] | None = None,
        groups: Mapping[str, shapes.Group] | None = None,
        attempt: str | None = None,
    ) -> shapes.Placement:
        """Claim a second place for a consumer, and return it.

        While the move is open, the same arguments get the same place, and others raise Moving. So
        of two callers that each give an `attempt` of their own, only one gets the move.
        """
        body = given(
            allocations=allocations,
            generation=generation,
            hosts=hosts,
            groups=groups,
            attempt=attempt,
        )
        answer = self.request("POST", path("consumers", uuid, "move"), body, repeatable=True)
        return cast(shapes.Placement, answer["placement"])

    def finish_move(self, uuid: str, *, attempt: str | None = None) -> shapes.Consumer:
        """Free the old place, and return the consumer. After a cancellation it raises NotMoving.

        With an `attempt` it ends only the move that began with it, and raises Moving for another.
        """
        address, body = path("consumers", uuid, "move", "finish"), given(attempt=attempt)
        return cast(shapes.Consumer, self.request("POST", address, body or None, repeatable=True))

    def cancel_move(self, uuid: str, *, attempt: str | None = None) -> None:
        """Free the new place, if the consumer has one. `attempt` is as for `finish_move`."""
        self.request("DELETE", path("consumers", uuid, "move"), query={"attempt": attempt})

    def resize(
        self, uuid: str, groups: Mapping[str, shapes.Group], *, generation: int | None = None
    ) -> shapes.Placement:
        """Give a consumer these groups in place of its own, on its host, and return its place."""
        body = given(groups=groups, generation=generation)
        answer = self.request("POST", path("consumers", uuid, "resize"), body, repeatable=True)
        return cast(shapes.Placement, answer["placement"])
