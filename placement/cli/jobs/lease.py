"""A claim on one host that lasts as long as it is renewed."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator

from placement.cli import claiming, preemption
from placement.cli.claim_variables import cpu_ids, of_all_groups
from placement.cli.jobs.deadlines import Deadlines, WindowEnd, now
from placement.cli.jobs.reservation import seconds_until
from placement.client import (
    Client,
    ClientError,
    Ending,
    NotFound,
    Retries,
    shapes,
)
from placement.model.errors import PlacementError

_CONSUMER_TYPE = "JOB"
_RENEWALS_PER_TTL = 4
_MAX_INTERVAL_SECONDS = 15  # so that a claim released by an operator is soon noticed
_TRIES_PER_INTERVAL = 5
_LAST_LOOK_SECONDS = 1  # before a window stops the command, to learn of a late extension
_NOT_RENEWED = "The lease was not renewed in time."


class Lease:
    def __init__(
        self, client: Client, ttl: int, warn: Callable[[object], None], name: str | None = None
    ) -> None:
        self.consumer = ""  # its uuid, once it has claimed
        self.host = ""  # its uuid, likewise
        self.cpus: frozenset[int] = frozenset()
        self.pci_addresses: set[str] = set()
        self.deadlines = Deadlines.shared()
        self.loss_reason = _NOT_RENEWED
        self.has_notice = False
        self.ended = threading.Event()  # set once it is released or lost
        self.interval = min(ttl / _RENEWALS_PER_TTL, _MAX_INTERVAL_SECONDS)  # between renewals
        self._reservation: str | None = None  # that of a firm end is known from the first renewal
        self._has_window = False
        self._client = client
        self._ttl, self._name = ttl, name
        self._warn = warn

    @contextlib.contextmanager
    def held(
        self,
        request: shapes.ScheduleRequest,
        owner: tuple[str, str],
        wait: float | None = None,
        *,
        is_resumed: bool = False,
    ) -> Iterator[shapes.Placement]:
        """Claim the request and yield its placement, then release it when the block ends.

        `owner` is a project and a user. It may `wait` so many seconds for room or quota.
        """
        self._reservation = request.get("reservation")
        self._has_window = "reservation" in request or "duration" in request
        claim = functools.partial(self._claim, request, *owner)
        answer = claiming.waiting(claim, wait, self._warn, is_resumed=is_resumed)
        try:
            if request.get("preempt"):
                # The lease may have begun with any of the repeats, so its time is counted afresh.
                self._extend(now(), None)
                self._client.renew(self.consumer, self._ttl)
            (placement,) = answer["placements"]
            self.host = placement["host"]["uuid"]
            self.cpus = cpu_ids(placement.get("cpus", {}))
            self.pci_addresses = of_all_groups(placement["pci_addresses"])
            yield placement
        finally:
            self._release()

    def keep_renewing(self, on_loss: Callable[[], None]) -> None:
        """Renew the lease until it is released or lost, and call `on_loss` if it is lost.

        Notice counts as a loss, except that the command has the rest of the lease to end. The
        renewals go on, since they tell if the claim is released before then.

        The deadlines move only when the service has confirmed a renewal.
        """
        client = self._short_timeout_client()
        pause = self.interval
        while not self.ended.wait(self._shortened(pause)):
            requested_at = now()
            try:
                held, end = self._renew(client)
            except Ending as error:
                self._take_notice(error, on_loss)
                pause = self.interval
            except NotFound:
                self._lose("The lease is gone: it was released, or it ran out.", on_loss)
            except PlacementError as error:
                if pause == self.interval:
                    self._warn(f"Cannot renew the lease, and will keep trying. {error}")
                pause = self.interval / _TRIES_PER_INTERVAL
            else:
                if not self.cpus <= cpu_ids(held["cpus"]):
                    self._lose("The claim was rewritten, and has lost its CPUs.", on_loss)
                elif not self.pci_addresses <= of_all_groups(held["pci_addresses"]):
                    self._lose("The claim was rewritten, and has lost its devices.", on_loss)
                else:
                    self._extend(requested_at, end)
                    pause = self.interval

    def _renew(self, client: Client) -> tuple[shapes.Consumer, WindowEnd | None]:
        held = client.renew(self.consumer, self._ttl)
        self._reservation = held["reservation"]
        try:
            return held, self._window_end(client)
        except NotFound:
            client.renew(self.consumer, self._ttl)  # which says so if it has just been given notice
            raise

    def _shortened(self, pause: float) -> float:
        left = self.deadlines.terminate_at - _LAST_LOOK_SECONDS - now()
        return min(pause, left) if self._has_window and left > 0 else pause

    def _window_end(self, client: Client) -> WindowEnd | None:
        if not self._reservation:
            return None
        requested_at, booked = now(), client.get_reservation(self._reservation)
        start, end = (seconds_until(booked, each) for each in (booked["start"], booked["end"]))
        return WindowEnd(requested_at + end, end - start)

    def _extend(self, requested_at: float, end: WindowEnd | None) -> None:
        is_by_window = self.deadlines.extend(requested_at, self._ttl, end)
        self.loss_reason = "Its reservation's window is over." if is_by_window else _NOT_RENEWED

    def _claim(self, request: shapes.ScheduleRequest, project: str, user: str) -> shapes.Schedule:
        # A new uuid for each try, or a repeat might get a lease that began with an earlier one.
        self.consumer = str(uuid.uuid4())
        consumer = claiming.new_consumer(self.consumer, project, user, _CONSUMER_TYPE, self._name)
        asked_at, seconds = now(), request.get("duration")
        firm_end = WindowEnd(asked_at + seconds, seconds) if seconds else None
        self._extend(asked_at, firm_end or self._window_end(self._client))
        request = {**request, "ttl": self._ttl, "movable": False, "consumers": [consumer]}
        if request.get("preempt"):
            return preemption.schedule(self._client, request, self._warn)  # it cleans up itself
        try:
            return self._client.schedule(request)
        except (ClientError, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt) or error.is_in_doubt:
                with contextlib.suppress(ClientError):
                    self._short_timeout_client().delete_allocations(self.consumer)
            raise

    def _take_notice(self, notice: Ending, on_loss: Callable[[], None]) -> None:
        if not (self.has_notice or self.ended.is_set()):
            self.has_notice, self.loss_reason = True, "Its lease was given notice."
            self.deadlines.give_notice()
            on_loss()
            self._warn(f"Stopping the command. {notice.detail}")

    def _lose(self, why: str, on_loss: Callable[[], None]) -> None:
        if not self.ended.is_set():
            self.ended.set()
            self.loss_reason = why
            self.deadlines.revoke()
            if self.has_notice:
                self._warn(f"Killing the command before its notice is over. {why}")
            on_loss()

    def _release(self) -> None:
        self.ended.set()
        try:
            self._short_timeout_client(attempts=2).delete_allocations(self.consumer)
        except NotFound:
            pass
        except ClientError as error:
            self._warn(f"Cannot release the lease, which ends within {self._ttl} s. {error}")

    def _short_timeout_client(self, attempts: int = 1) -> Client:
        """Return a client that waits for an answer no longer than one renewal interval."""
        timeout = min(self._client.timeout, self.interval)
        return self._client.with_options(timeout=timeout, retries=Retries(attempts))
