"""The routes for the caller's identity, quotas and the history of claims."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import cast

from placement.client import shapes
from placement.client.core import Core, path

Moment = datetime | str  # in UTC unless it has a zone. Text is in ISO 8601.
_Changes = Mapping[str, int | None]


class ProjectRoutes(Core):
    def identity(self) -> shapes.Identity:
        return cast(shapes.Identity, self.request("GET", "/identity"))

    def list_quotas(self) -> list[shapes.Quota]:
        return cast(list[shapes.Quota], self.request("GET", "/quotas")["quotas"])

    def get_quota(self, project_id: str) -> shapes.Quota:
        return cast(shapes.Quota, self.request("GET", path("quotas", project_id)))

    def set_quota(
        self,
        project_id: str,
        limits: Mapping[str, int],
        *,
        borrow: Mapping[str, int] | None = None,
    ) -> shapes.Quota:
        """Replace all of a project's limits and what it may borrow, and return its quota."""
        body = _bounds(limits, borrow)
        return cast(shapes.Quota, self.request("PUT", path("quotas", project_id), body))

    def update_quota(
        self, project_id: str, limits: _Changes, *, borrow: _Changes | None = None
    ) -> shapes.Quota:
        """Set some limits and borrows, remove those that are None, and return the quota."""
        body = _bounds(limits, borrow)
        return cast(shapes.Quota, self.request("PATCH", path("quotas", project_id), body))

    def delete_quota(self, project_id: str) -> None:
        self.request("DELETE", path("quotas", project_id))

    def past_claims(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        project_id: str | None = None,
        user_id: str | None = None,
        host: str | None = None,
        domain: str | None = None,
        page_size: int | None = None,
    ) -> Iterator[shapes.PastClaim]:
        """Return an iterator over the claims that have ended and that overlap the period."""
        more = {"host": host, "domain": domain, "limit": page_size}
        query = {**_filters(since, until, project_id, user_id), **more}
        return self.pages("/history/claims", "claims", query)

    def past_usage(
        self,
        since: Moment,
        until: Moment | None = None,
        *,
        project_id: str | None = None,
        user_id: str | None = None,
        pool: str | None = None,
        domain: str | None = None,
        by: Sequence[str] = (),
        time_zone: str | None = None,
    ) -> list[shapes.UnitHours]:
        """Return the hours for which each class was held, or booked and not claimed, until now.

        They are summed `by` any of project (the default), user, pool and day. The days are those
        of an IANA `time_zone`, or else of UTC.
        """
        report = self.usage_report(
            since,
            until,
            project_id=project_id,
            user_id=user_id,
            pool=pool,
            domain=domain,
            by=by,
            time_zone=time_zone,
        )
        return report["usages"]

    def usage_report(
        self,
        since: Moment,
        until: Moment | None = None,
        *,
        project_id: str | None = None,
        user_id: str | None = None,
        pool: str | None = None,
        domain: str | None = None,
        by: Sequence[str] = (),
        time_zone: str | None = None,
    ) -> shapes.UsageReport:
        """Return what `past_usage` does, and whether the history covers the whole period."""
        more = {"pool": pool, "domain": domain, "by": by, "time_zone": time_zone}
        query = {**_filters(since, until, project_id, user_id), **more}
        return cast(shapes.UsageReport, self.request("GET", "/history/usage", query=query))


def moment_text(moment: Moment | None) -> str | None:
    """Return a datetime in ISO 8601, with UTC if it has no zone, and anything else as it is."""
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
    return moment


def _bounds(limits: _Changes, borrow: _Changes | None) -> dict[str, _Changes]:
    return {"limits": dict(limits), "borrow": dict(borrow or {})}


def _filters(
    since: Moment | None, until: Moment | None, project_id: str | None, user_id: str | None
) -> dict[str, str | None]:
    start, end = moment_text(since), moment_text(until)
    return {"since": start, "until": end, "project_id": project_id, "user_id": user_id}
