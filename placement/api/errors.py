"""Errors as clients see them. This is the only place where a domain error gets its status."""

import html
from http import HTTPStatus
from typing import Any

import flask
import orjson
from werkzeug.exceptions import HTTPException

from placement.api import versions
from placement.api.http import explanation_view
from placement.api.versions import Microversion
from placement.model import clock, errors
from placement.model.holdings.claims import Ending
from placement.model.holdings.moves import Immovable, Moving, NotMoving, Unsuitable
from placement.model.requests.explanations import ExplainedQuotaExceeded, NoFit, NoFitInWindow

UNDEFINED = "placement.undefined_code"
# (status, code). An error that is not listed takes the entry of its nearest base class.
STATUSES: dict[type[Exception], tuple[int, str]] = {
    errors.Invalid: (400, UNDEFINED),
    errors.BadQueryValue: (400, "placement.query.bad_value"),
    errors.MissingQueryValue: (400, "placement.query.missing_value"),
    errors.RepeatedQueryKey: (400, "placement.query.duplicate_key"),
    errors.UnknownReshapedProvider: (400, "placement.resource_provider.not_found"),
    errors.NotFound: (404, UNDEFINED),
    errors.Gone: (410, "placement.events.gone"),
    errors.Conflict: (409, UNDEFINED),
    errors.ConcurrentUpdate: (409, "placement.concurrent_update"),
    errors.DuplicateProvider: (409, "placement.duplicate_name"),
    errors.InventoryInUse: (409, "placement.inventory.inuse"),
    errors.SingleInventoryInUse: (409, "placement.concurrent_update"),
    errors.ProviderInUse: (409, "placement.resource_provider.inuse"),
    errors.ProviderHasChildren: (409, "placement.resource_provider.cannot_delete_parent"),
    errors.NotACapability: (400, "placement.trait.not_a_capability"),
    errors.TraitsInUse: (409, "placement.trait.in_use"),
    errors.TraitFlapping: (409, "placement.trait.flapping"),
    errors.HeartbeatConflict: (409, "placement.heartbeat.conflict"),
    NoFit: (409, "placement.schedule.no_fit"),
    errors.ConsumerTaken: (409, "placement.schedule.consumer_taken"),
    errors.QuotaExceeded: (409, "placement.quota.exceeded"),
    errors.QuotaNeeded: (409, "placement.quota.needed"),
    Ending: (409, "placement.consumer.ending"),
    Moving: (409, "placement.consumer.moving"),
    NotMoving: (409, "placement.consumer.not_moving"),
    Immovable: (409, "placement.consumer.immovable"),
    Unsuitable: (409, "placement.move.unsuitable"),
    errors.NotActive: (409, "placement.reservation.not_active"),
    errors.AtRisk: (409, "placement.reservation.at_risk"),
    errors.PoolConflict: (409, "placement.pool.conflict"),
    errors.CpusInUse: (409, "placement.cpus.in_use"),
    errors.OutOfScope: (403, UNDEFINED),
    errors.Abandoned: (408, UNDEFINED),
    errors.TooManyRequests: (429, "placement.too_many_requests"),
    errors.Unavailable: (503, UNDEFINED),
    errors.SearchTimedOut: (503, "placement.search.timed_out"),
}
_RETRY_AFTER_SECONDS = "2"
_MAX_DETAIL_LENGTH = 2000
# Nova's tests match this, and the first sentence of the message that follows it. Extensions, which
# Nova does not call, leave it out.
_IN_USE_PREFIX = "There was a conflict when trying to complete your request.\n\n update conflict: "


def status_of(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the API's error code for an exception."""
    if isinstance(error, HTTPException):
        return error.code or 500, UNDEFINED
    known = (STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    return next(known, (500, UNDEFINED))


def render(
    error: Exception,
    request: flask.Request,
    version: Microversion | None,
    request_id: str,
    *,
    is_extension: bool,
) -> flask.Response:
    """Return the error response. `version` is None if the request failed before negotiation."""
    status, code = status_of(error)
    prefix = _IN_USE_PREFIX if isinstance(error, errors.InventoryInUse) and not is_extension else ""
    item: dict[str, Any] = {
        "status": status,
        "title": HTTPStatus(status).phrase,
        "detail": prefix + _detail(error, status),
        "request_id": request_id,
    }
    if version and version >= versions.ERROR_CODES:
        item["code"] = code
    if isinstance(error, versions.Unsupported):
        item |= {"min_version": versions.FIRST.number, "max_version": versions.LATEST.number}
    if isinstance(error, errors.PlacementError) and status != 500:
        problems = [{key: _one_line(str(text)) for key, text in e.items()} for e in error.problems]
        causes = {
            "problems": problems,
            "unknown": error.unknown,
            "limit_option": error.limit_option,
        }
        item |= {key: value for key, value in causes.items() if value}
    document: dict[str, Any] = {"errors": [item]}
    if isinstance(error, NoFit | ExplainedQuotaExceeded):
        # Twice: at the top level, as in a dry run, and in the error, where clients seek a cause.
        item["explanation"] = document["explanation"] = explanation_view.render(error.explanation)
    if isinstance(error, NoFitInWindow):
        start = error.earliest_start and clock.short_iso(error.earliest_start)
        item["earliest_start"] = document["earliest_start"] = start
        item["earliest_start_exact"] = document["earliest_start_exact"] = error.is_exact
    if isinstance(error, Ending):
        item["expires_at"] = document["expires_at"] = clock.iso(error.expires_at)
        item["notice"] = {"reason": error.reason}
    if isinstance(error, errors.QuotaExceeded):
        keys = ("project_id", "resource_class", "limit", "used", "wanted")
        item["quota"] = {key: getattr(error, key) for key in keys}
        item["quota"] |= {"borrow": True} if error.borrow else {}
    response = _in_accepted_media_type(document, request)
    response.status_code = status
    if allowed := getattr(error, "valid_methods", None):
        response.headers["Allow"] = ", ".join(sorted(allowed))
    if status in (429, 503):
        response.headers["Retry-After"] = _RETRY_AFTER_SECONDS
    return response


def accepts(request: flask.Request, media_type: str) -> bool:
    """Return whether the Accept header allows `media_type`. A missing header allows any."""
    accepted = request.accept_mimetypes
    return not accepted or accepted.quality(media_type) > 0


def _detail(error: Exception, status: int) -> str:
    """Return the error's message as one printable line. A 500 hides its cause."""
    if status == 500:
        return "The service failed. Its log has the cause, under this request id."
    return _one_line((error.description or "") if isinstance(error, HTTPException) else str(error))


def _one_line(text: str) -> str:
    # osc-placement shows only the last line, and the message may quote a client's text.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:_MAX_DETAIL_LENGTH])


def _in_accepted_media_type(document: dict[str, Any], request: flask.Request) -> flask.Response:
    """Return the error as JSON, HTML or plain text: the first that the client accepts."""
    (item,) = document["errors"]
    if accepts(request, "application/json"):
        return flask.Response(orjson.dumps(document), content_type="application/json")
    text = f"{item['status']} {item['title']}\n\n{item['detail']}\n"
    if accepts(request, "text/html"):
        return flask.Response(
            f"<!doctype html><pre>{html.escape(text)}</pre>", mimetype="text/html"
        )
    return flask.Response(text, mimetype="text/plain")
