"""Claiming the room of preemptible claims, and waiting until they have left it."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from placement.client import errors, shapes
from placement.client.consumers import ConsumerRoutes
from placement.client.options import Retries

# Victims often leave long before `ready_at`, so the pause neither grows nor follows Retry-After.
_POLL_SECONDS = 1.0
_GIVE_UP_SECONDS = 5.0  # for each answer, since someone may be waiting for Ctrl-C to take effect


class PreemptionRoutes(ConsumerRoutes):
    def preempt(
        self,
        request: shapes.ScheduleRequest,
        *,
        timeout: float = math.inf,
        on_hold: Callable[[shapes.Hold], object] = lambda _: None,
    ) -> shapes.Schedule:
        """Return the placements of a claim with `preempt`, once its victims, if any, have left.

        It calls `on_hold` with the hold whenever that changes, and outlasts an outage until the
        hold lapses. After `timeout` seconds it raises WaitTimedOut. Whatever it raises, it first
        gives up the hold, or the claim if that has just been made. The victims keep their notice.
        """
        request = {**request, "preempt": True}
        uuids = [each["uuid"] for each in request.get("consumers", ())]
        if not uuids or self._has_claim(uuids[0]):
            return self.schedule(request)  # whatever the answer, nothing is this call's to release
        deadline = time.monotonic() + timeout
        try:
            return _answer_of(self, request)
        except errors.Preempting as accepted:
            hold = accepted.hold
        except BaseException as error:
            if not isinstance(error, errors.ClientError) or error.is_in_doubt:
                self._give_up(uuids)
            raise
        try:
            return self._await_victims(request, hold, deadline, on_hold)
        except BaseException:
            self._give_up(uuids)
            raise

    def _await_victims(
        self,
        request: shapes.ScheduleRequest,
        hold: shapes.Hold,
        deadline: float,
        on_hold: Callable[[shapes.Hold], object],
    ) -> shapes.Schedule:
        on_hold(hold)
        once, retry_after = self.with_options(retries=Retries(1)), 0.0
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, retry_after + _POLL_SECONDS * random.uniform(0.5, 1)))
            try:
                return _answer_of(once, request)
            except errors.Preempting as accepted:
                if accepted.hold != hold:
                    on_hold(accepted.hold)
                hold, retry_after = accepted.hold, 0
            except (errors.Unreachable, errors.Unavailable) as error:
                until_lapse = datetime.fromisoformat(hold["lapses_at"]) - datetime.now(UTC)
                if (retry_after := error.retry_after) >= until_lapse.total_seconds():
                    raise
        raise errors.WaitTimedOut(
            f"The time to wait is over, and the victims may stay until {hold['ready_at']}."
        )

    def _has_claim(self, uuid: str) -> bool:
        try:
            self.get_consumer(uuid)
        except errors.NotFound:
            return False
        return True

    def _give_up(self, uuids: Iterable[str]) -> None:
        """Delete the consumers' hold or their claims, as far as the service can be reached.

        One DELETE ends a whole hold, and claims are made together, so the first 404 ends the work.
        """
        brief = self.with_options(timeout=min(self.timeout, _GIVE_UP_SECONDS))
        with contextlib.suppress(errors.ClientError):
            for uuid in uuids:
                brief.delete_allocations(uuid)


def _answer_of(client: ConsumerRoutes, request: shapes.ScheduleRequest) -> shapes.Schedule:
    """Return what `schedule` does, but let an interrupt through only once the request has ended.

    A DELETE could otherwise overtake the request, whose claim or hold would then stay.
    """
    with ThreadPoolExecutor(1) as sender:
        return sender.submit(client.schedule, request).result()
