"""Failed requests, as exceptions."""

from collections.abc import Mapping
from typing import Any

import orjson

from placement.client.shapes import Explanation, Hold, QuotaRefusal
from placement.model.errors import PlacementError


class ClientError(PlacementError):
    """A request failed."""

    retry_after: float = 0  # only `Unavailable` has another
    is_in_doubt = False  # whether the request may have been carried out all the same


class Unreachable(ClientError):
    """No answer came. Unless `sent` is false, the request may have been carried out."""

    def __init__(self, url: str, cause: object, *, sent: bool) -> None:
        super().__init__(f"No answer from {url}: {cause}")
        self.sent = self.is_in_doubt = sent


class Preempting(ClientError):
    """202: nothing is claimed yet. The room is held for the request until its victims have left."""

    def __init__(self, hold: Hold) -> None:
        super().__init__(
            f"The room is held, and will be free by {hold['ready_at']}. "
            "Send the same request again to claim it."
        )
        self.hold = hold


class WaitTimedOut(ClientError):
    """The victims of a preemption did not leave in the time allowed, so its hold was given up."""


class ApiError(ClientError):
    """The answer was not a success."""

    def __init__(
        self, status: int, detail: str, code: str | None = None, request_id: str | None = None
    ) -> None:
        origin = f"HTTP {status}, {request_id}" if request_id else f"HTTP {status}"
        super().__init__(f"{detail} ({origin})")
        self.status = status
        self.detail = detail
        self.code = code
        self.request_id = request_id


class Invalid(ApiError):
    """400 or 413: the request can never succeed as it stands."""


class Unauthorized(ApiError):
    """401: the token is missing, unknown, revoked or expired."""


class Forbidden(ApiError):
    """403: the token does not allow this."""


class NotFound(ApiError):
    """404: what the request names does not exist."""


class Conflict(ApiError):
    """409: the request conflicts with the current state. `code` tells the kinds apart."""


class ConcurrentUpdate(Conflict):
    """The generation that was sent is no longer current."""


class NoFit(Conflict):
    """No host can take the claim or the reservation."""

    explanation: Explanation
    earliest_start: str | None = None  # when a reservation would fit, if waiting can help
    earliest_start_exact: bool = True  # or else an earlier start may fit too


class QuotaExceeded(Conflict):
    """The claim would take its project past a limit."""

    quota: QuotaRefusal
    explanation: Explanation | None = None  # from /schedule and /reservations


class QuotaNeeded(Conflict):
    """A tenant would preempt, or book a later start, for classes that its quota does not limit."""


class Ending(Conflict):
    """The lease has been given notice. It keeps its room, and cannot be renewed."""

    expires_at: str


class AtRisk(Conflict):
    """Too few of a reservation's copies can be used, since their providers have changed."""


class Moving(Conflict):
    """The consumer holds two places, until its move is finished or cancelled."""


class NotMoving(Conflict):
    """There is no move to finish: the consumer never moved, or its last move was cancelled."""


class Immovable(Conflict):
    """The consumer can be neither moved nor resized. `detail` says why."""


class Unsuitable(Conflict):
    """The allocations of a move break the consumer's request, its gang's rules or like-for-like."""


class Gone(ApiError):
    """410: events that follow a cursor are no longer kept."""


class Unavailable(ApiError):
    """502 to 504: the service or its database is unavailable."""

    retry_after: float = 0  # seconds, from the Retry-After header
    is_in_doubt = True


class Busy(Unavailable):
    """429, or a search that was stopped at its deadline. Nothing was changed."""

    is_in_doubt = False


_BY_CODE = {
    "placement.concurrent_update": ConcurrentUpdate,
    "placement.schedule.no_fit": NoFit,
    "placement.reservation.at_risk": AtRisk,
    "placement.quota.exceeded": QuotaExceeded,
    "placement.quota.needed": QuotaNeeded,
    "placement.consumer.ending": Ending,
    "placement.consumer.moving": Moving,
    "placement.consumer.not_moving": NotMoving,
    "placement.consumer.immovable": Immovable,
    "placement.move.unsuitable": Unsuitable,
    "placement.search.timed_out": Busy,
}
_BY_STATUS = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    413: Invalid,
    429: Busy,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}
_MAX_FOREIGN_DETAIL_LENGTH = 200


def from_answer(status: int, headers: Mapping[str, str], body: bytes) -> ApiError:
    """Return the exception for a failed request, chosen by its error code or else its status."""
    item: dict[str, Any]
    try:
        item = dict(orjson.loads(body)["errors"][0])
        detail = item["detail"]
    except (ValueError, LookupError, TypeError):  # the body is a proxy's or Keystone's
        item = {}
        detail = " ".join(body.decode(errors="replace").split())[:_MAX_FOREIGN_DETAIL_LENGTH]
    if location := headers.get("Location"):
        detail = f"The service redirects to {location}. Check its URL."
    code = item.get("code")
    kind = _BY_CODE.get(code or "") or _BY_STATUS.get(status, ApiError)
    request_id = item.get("request_id") or headers.get("X-Openstack-Request-Id")
    error = kind(status, detail or "The answer gives no reason.", code, request_id)
    error.problems, error.unknown = item.get("problems", ()), item.get("unknown")
    error.limit_option = item.get("limit_option")
    if isinstance(error, NoFit):
        error.explanation = item["explanation"]
        error.earliest_start = item.get("earliest_start")
        error.earliest_start_exact = item.get("earliest_start_exact", True)
    if isinstance(error, QuotaExceeded):
        error.quota, error.explanation = item["quota"], item.get("explanation")
    if isinstance(error, Ending):
        error.expires_at = item["expires_at"]
    if isinstance(error, Unavailable) and (wait := headers.get("Retry-After", "")).isdecimal():
        error.retry_after = float(wait)
    return error
