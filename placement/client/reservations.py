"""The routes for reservations. `schedule` claims their copies."""

import uuid as uuids
from collections.abc import Iterator
from typing import cast

from placement.client import shapes
from placement.client.core import Core, flag, path
from placement.client.projects import Moment, moment_text


class ReservationRoutes(Core):
    def create_reservation(self, request: shapes.ReservationRequest) -> shapes.Reservation:
        """Book the request and return the reservation, or raise NoFit with an `earliest_start`.

        A request without a `uuid` gets one, so that it books only once if it must be sent again.
        """
        body = dict(request)
        if not request.get("dry_run"):
            body.setdefault("uuid", str(uuids.uuid4()))
        answer = self.request("POST", "/reservations", body, repeatable=True)
        return cast(shapes.Reservation, answer)

    def reservations(
        self,
        *,
        project_id: str | None = None,
        user_id: str | None = None,
        host: str | None = None,
        provider: str | None = None,
        pool: str | None = None,
        domain: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        at_risk: bool | None = None,
        page_size: int | None = None,
    ) -> Iterator[shapes.Reservation]:
        """Return an iterator over the reservations that pass every filter, by their starts.

        `host` stands for a provider's whole tree, and `provider` for that one provider. Only
        `since` finds those that have ended.
        """
        query = {
            "project_id": project_id,
            "user_id": user_id,
            "host": host,
            "provider": provider,
            "pool": pool,
            "domain": domain,
            "since": moment_text(since),
            "until": moment_text(until),
            "at_risk": flag(at_risk),
            "limit": page_size,
        }
        return self.pages("/reservations", "reservations", query)

    def get_reservation(self, uuid: str) -> shapes.Reservation:
        return cast(shapes.Reservation, self.request("GET", path("reservations", uuid)))

    def set_reservation_end(self, uuid: str, end: Moment) -> shapes.Reservation:
        """Move a reservation's end and return it, or raise NoFit."""
        answer = self.request("PUT", path("reservations", uuid), {"end": end})
        return cast(shapes.Reservation, answer)

    def heal_reservation(self, uuid: str) -> shapes.Reservation:
        """Book the unclaimed copies at risk anew, and return it. `at_risk` tells of any left."""
        answer = self.request("POST", path("reservations", uuid, "heal"), repeatable=True)
        return cast(shapes.Reservation, answer)

    def cancel_reservation(self, uuid: str) -> None:
        """Cancel a reservation. Its claims with a `ttl` get notice, and the others are released."""
        self.request("DELETE", path("reservations", uuid))
