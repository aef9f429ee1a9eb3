"""Reading the log of events, and following it."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from placement.client import errors, shapes
from placement.client.core import Core
from placement.client.options import Retries
from placement.client.projects import Moment, moment_text

_PAGE_SIZE = 1000
_WAIT_SECONDS = 25  # shorter than the timeouts of most proxies
_POLL_SECONDS = 1.0  # for a server that lets no reader wait
_PAUSES = Retries(attempts=6, first_pause=0.25, longest_pause=4)  # during an outage


class EventRoutes(Core):
    def list_events(
        self,
        *,
        after: str | None = None,
        since: Moment | None = None,
        kind: str | Sequence[str] = (),
        host: str | None = None,
        limit: int | None = None,
        last: int | None = None,
        wait: float = 0,
    ) -> shapes.EventPage:
        """Return one page of events with its `cursor`, or raise Gone if `after` is too old.

        If there is no event, it waits up to `wait` seconds for one.
        """
        query = {"after": after, "since": moment_text(since), "kind": kind, "host": host}
        rest = {"limit": limit, "last": last, "wait": str(wait) if wait else None}
        patient, started = self.with_options(timeout=self.timeout + wait), time.monotonic()
        page = cast(shapes.EventPage, patient.request("GET", "/events", query=query | rest))
        if wait and not page["events"]:
            time.sleep(max(0, min(wait, _POLL_SECONDS) - (time.monotonic() - started)))
        return page

    def events(
        self,
        *,
        after: str | None = None,
        since: Moment | None = None,
        kind: str | Sequence[str] = (),
        host: str | None = None,
    ) -> Iterator[shapes.Event]:
        """Yield the events that are stored, oldest first."""
        wait = 0.0
        while True:
            page = self.list_events(
                after=after, since=since, kind=kind, host=host, limit=_PAGE_SIZE, wait=wait
            )
            yield from page["events"]
            if not page["more"]:
                return
            after, wait = page["cursor"], _POLL_SECONDS * (page["cursor"] == after)

    def follow_events(
        self,
        *,
        after: str | None = None,
        since: Moment | None = None,
        kind: str | Sequence[str] = (),
        host: str | None = None,
        on_outage: Callable[[errors.ClientError], object] = lambda _: None,
    ) -> Iterator[shapes.Event]:
        """Return an endless iterator over the events from `after` or `since`, or else from now.

        It outlasts any outage, at whose start it calls `on_outage`, and then misses nothing. It
        raises Gone if events that it has not given are no longer kept.
        """
        if after is None and since is None:
            after = self.list_events(kind=kind, host=host, last=0)["cursor"]
        once = self.with_options(retries=Retries(1))
        asked: dict[str, Any] = {"since": since, "kind": kind, "host": host}
        asked |= {"limit": _PAGE_SIZE, "wait": _WAIT_SECONDS}

        def follow(after: str | None) -> Iterator[shapes.Event]:
            pauses = None  # unless there is an outage
            while True:
                try:
                    page = once.list_events(after=after, **asked)
                except (errors.Unreachable, errors.Unavailable) as error:
                    if pauses is None:
                        pauses = _PAUSES.pauses(_PAUSES.attempts)
                        on_outage(error)
                    time.sleep(max(error.retry_after, next(pauses, _PAUSES.longest_pause)))
                else:
                    yield from page["events"]
                    after, pauses = page["cursor"], None

        return follow(after)
