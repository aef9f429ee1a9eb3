"""Summing what was held, and what was booked and not claimed, in a period.

Each source is a table of spans of time. SQL sums those that differ in nothing which the report
shows, and a timesheet adds those sums up by class.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.connection import engines
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import (
    allocations,
    bookings,
    consumers,
    copies,
    inventories,
    past_bookings,
    past_claims,
    pool_hosts,
    providers,
    reservations,
)
from placement.model.fleet.providers import Amounts
from placement.model.holdings.history import Grouping, UnitHours, UsageQuery
from placement.model.holdings.reservations import DAY_MS
from placement.service.reads import topology
from placement.service.reads.history import CLAIMED_AT, HOUR_MS, conditions, owned
from placement.service.reads.reservations import time_on
from placement.service.reads.timesheet import (
    Cell,
    Days,
    Labels,
    Spans,
    Timesheet,
    require_few,
    sortable,
)

_Time = sa.ColumnElement[int]
_Entry = tuple[Labels, Amounts, Spans]  # what a timesheet adds


def usage(connection: sa.Connection, query: UsageQuery) -> list[UnitHours]:
    """Return the period's hours for each group and class, in that order. It needs a snapshot."""
    engines.allow_scans(connection)
    now, period = time_on(connection), query.filters
    since = max(period.since or 0, 0)
    until = now if period.until is None else min(period.until, now)
    hosts = None if period.domain is None else topology.hosts_in(connection, period.domain)
    if until <= since:
        return []
    report = _Report(connection, query, since, until, hosts)
    with_host = report.needs_pools or hosts is not None
    held, preemptible = report.totals(past_claims, _present_claims(with_host=with_host))
    booked, _ = report.totals(past_bookings, _present_bookings())
    cells, days = held.keys() | booked.keys(), report.days
    if days:
        require_few(cells)
    keys = [each.key for each in query.by]
    return [
        UnitHours(
            dict(zip(keys, (*labels, str(days.dates[day])) if days else labels, strict=True)),
            name,
            *(each.get((labels, day, name), 0) / HOUR_MS for each in (held, booked, preemptible)),
        )
        for labels, day, name in sorted(cells, key=lambda each: (sortable(each[0]), each[1:]))
    ]


class _Report:
    """The statements of one report, whose period has been cut to the present."""

    def __init__(
        self,
        connection: sa.Connection,
        query: UsageQuery,
        since: int,
        until: int,
        hosts: sa.Select[str] | None,
    ) -> None:
        """If there is a SELECT of `hosts`, only what was on those counts."""
        self._hosts = hosts
        self._connection, self._query, self._since, self._until = connection, query, since, until
        self._filters = query.filters._replace(since=since, until=until)
        self.days = Days.covering(since, until, query.zone) if Grouping.DAY in query.by else None
        self.needs_pools = Grouping.POOL in query.by or query.pool is not None

    def totals(
        self, past: sa.Table, present: sa.Subquery
    ) -> tuple[dict[Cell, int], dict[Cell, int]]:
        """Return amount times milliseconds for each cell, and the part that was preemptible.

        Both are of the ended spans and the others.
        """
        sheet, part = Timesheet(self.days), Timesheet(self.days)
        for each, is_preemptible in itertools.chain(self._past(past), self._present(present)):
            sheet.add(*each)
            if is_preemptible:
                part.add(*each)
        return sheet.totals(), part.totals()

    def _past(self, table: sa.Table) -> Iterator[tuple[_Entry, bool]]:
        """Yield the sums of a history, each with whether it is of preemptible claims.

        Rows that are alike in that, their project and amounts are told by their hash, so that a
        report by project or day reads only an index. One row of each hash is then looked up.
        """
        own = table.c
        summed = self._summed(table, own.usage_key).add_columns(sa.func.max(own.id))
        samples = sa.select(*own["usage_key", "project_id", "resources"]).where(own.id.in_(KEYS))
        samples = samples.add_columns(own.get("preemptible", sa.null()))
        kinds: dict[int, tuple[str, Amounts, bool]] = {}
        for part in self._parts(table):
            groups = self._connection.execute(summed.where(*part)).all()
            unknown = {row[0]: row[-1] for row in groups if row[0] not in kinds}
            found = rows_for(self._connection, samples, unknown.values())
            for key, project_id, resources, preemptible in found:
                kinds[key] = project_id, orjson.loads(resources), bool(preemptible)
            for key, *rest, _ in groups:
                project_id, amounts, is_preemptible = kinds[key]
                yield self._entry(project_id, amounts, rest), is_preemptible

    def _parts(self, table: sa.Table) -> Iterator[list[sa.ColumnElement[bool]]]:
        """Yield the conditions for each part of a history that is read by itself.

        If days matter, a part has the rows that end on one day. So only one day's sums are in
        memory at a time, and each row is still read once.
        """
        midnights = self.days.midnights if self.days else []
        cuts = [each for each in midnights if self._since < each < self._until]
        for start, end in zip([self._since, *cuts], [*cuts, None], strict=True):
            part = [*conditions(table, self._filters._replace(since=start))]
            yield part if end is None else [*part, table.c.ended_at <= end]

    def _present(self, spans: sa.Subquery) -> Iterator[tuple[_Entry, bool]]:
        what = spans.c["project_id", "resource_class", "amount", "preemptible"]
        start, end = self._within(spans)
        summed = self._summed(spans, *what)
        summed = summed.where(end > start, *owned(spans, self._filters))
        rows: Sequence[Any] = self._connection.execute(summed).all()
        for project_id, name, amount, preemptible, *rest in rows:
            yield self._entry(project_id, {name: amount}, rest), bool(preemptible)

    def _summed(self, source: sa.FromClause, *what: sa.ColumnElement[Any]) -> sa.Select[Any]:
        """Return a SELECT of `what`, the user and the pool if those are asked for, and the sums."""
        labels = {Grouping.USER: source.c.user_id, Grouping.POOL: pool_hosts.c.pool}
        keys = [*what, *(column for each, column in labels.items() if each in self._query.by)]
        start, end = self._within(source)
        summed = sa.select(*keys, sa.func.sum(end - start)).select_from(source).group_by(*keys)
        if self.needs_pools:
            summed = summed.outerjoin(pool_hosts, pool_hosts.c.host == source.c.host)
        if self._query.pool is not None:
            summed = summed.where(pool_hosts.c.pool == self._query.pool)
        if self._hosts is not None:
            summed = summed.where(source.c.host.in_(self._hosts))
        if self.days:  # The starts count from `since`, or their sum could overflow.
            summed = summed.add_columns(sa.func.count(), sa.func.sum(start - self._since))
            summed = summed.group_by(_part_of_day(start, self.days), _part_of_day(end, self.days))
        return summed

    def _entry(self, project_id: str, amounts: Amounts, rest: Sequence[Any]) -> _Entry:
        """Return what a timesheet adds, from the `rest` of a row of `_summed`."""
        if self.days:
            *labels, length, number, starts = rest
            spans = Spans(int(length), number, int(starts) + number * self._since)
        else:
            *labels, length = rest
            spans = Spans(int(length))
        by_project = Grouping.PROJECT in self._query.by
        return (project_id, *labels) if by_project else tuple(labels), amounts, spans

    def _within(self, source: sa.FromClause) -> tuple[_Time, _Time]:
        """Return a span's start and end, cut to the period. An end that is null is the period's."""
        start, end = source.c.started_at, source.c.ended_at
        since, until = self._since, self._until
        first = sa.case((start > since, start), else_=since)
        return first, sa.case((end < until, end), else_=until)


def _part_of_day(time: _Time, days: Days) -> _Time:
    """Return a number that two times share only if they are on the same day.

    It changes every 24 hours for each offset from UTC that the zone has, so SQL needs no zone.
    """
    offsets = sorted({-each % DAY_MS for each in days.midnights})
    return functools.reduce(operator.add, (time - (time + each) % DAY_MS for each in offsets))


def _present_claims(*, with_host: bool) -> sa.Subquery:
    """Return the allocations as spans.

    As in the history, what a consumer holds of a sharing provider goes with its first host, unless
    that provider is on one of its hosts.
    """
    spans = sa.select(
        *consumers.c["project_id", "user_id", "preemptible"],
        *allocations.c["resource_class", "amount"],
        CLAIMED_AT.label("started_at"),
        consumers.c.expires_at.label("ended_at"),
    ).join_from(consumers, allocations)
    if not with_host:
        return spans.subquery()
    other, stock, host = allocations.alias(), inventories.alias(), providers.alias()
    its_own = sa.func.max(sa.case((host.c.id == providers.c.id, host.c.name)))
    of_consumer = (
        sa.select(sa.func.coalesce(its_own, sa.func.min(host.c.name)))
        .select_from(other.join(stock).join(host, host.c.id == stock.c.root_id))
        .where(other.c.consumer_id == consumers.c.id, ~stock.c.sharing)
        .scalar_subquery()
    )
    name = sa.func.coalesce(sa.case((inventories.c.sharing, of_consumer)), providers.c.name)
    spans = spans.join(inventories).join(providers, providers.c.id == inventories.c.root_id)
    return spans.add_columns(name.label("host")).subquery()


def _present_bookings() -> sa.Subquery:
    """Return what each copy has booked and its consumer does not hold, since that last changed."""
    starts_at, changed_at = reservations.c.starts_at, copies.c.changed_at
    unclaimed = bookings.c.amount - sa.func.coalesce(allocations.c.amount, 0)
    return (
        sa.select(
            *reservations.c["project_id", "user_id"],
            sa.false().label("preemptible"),
            bookings.c.resource_class,
            unclaimed.label("amount"),
            sa.case((changed_at > starts_at, changed_at), else_=starts_at).label("started_at"),
            reservations.c.ends_at.label("ended_at"),
            providers.c.name.label("host"),
        )
        .select_from(reservations.join(copies).join(bookings))
        .join(providers, providers.c.id == copies.c.host_id)
        .outerjoin(consumers, consumers.c.uuid == copies.c.consumer)
        .outerjoin(
            allocations,
            (allocations.c.consumer_id == consumers.c.id)
            & (allocations.c.provider_id == bookings.c.provider_id)
            & (allocations.c.resource_class == bookings.c.resource_class),
        )
        .where(reservations.c.ended == sa.false(), unclaimed > 0)
        .subquery()
    )
