"""Which nodes a pod may go to, and how good each is."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from placement.client import Client, ClientError, shapes
from placement.kubernetes import words
from placement.kubernetes.claims import PodClaims
from placement.kubernetes.pods import Containers, Pod
from placement.kubernetes.verdicts import MANY_NODES, RECENT_SECONDS, as_json
from placement.model.requests.verdicts import Cause


class Refusal(NamedTuple):
    reason: str
    nodes: Sequence[str]
    lacks_room: bool = False  # so that it could help if pods left the nodes


class Judgement(NamedTuple):
    passing: set[str]
    refusals: list[Refusal]


class Judge:
    def __init__(self, client: Client, claims: PodClaims, classes: Mapping[str, str]) -> None:
        self._client, self._claims, self._classes = client, claims, classes
        self._standing = claims.standing

    def judge(self, pod: Pod, names: Sequence[str]) -> Judgement:
        """Return which nodes a pod may go to, and why not to the others. It never raises."""
        self._standing.catch_up(pod.containers, RECENT_SECONDS if len(names) >= MANY_NODES else 0)
        found = Judgement(set(), [])
        for need, own in self._claims.nodes.by_need(pod.containers, names).items():
            if not need:
                found.passing.update(own)
                continue
            rest = own
            if closed := self._claims.closed_to(pod, need, own):
                by_reason = defaultdict(list)
                for name in own:
                    by_reason[closed.get(name, "")].append(name)
                rest = by_reason.pop("", [])
                found.refusals.extend(Refusal(*each) for each in by_reason.items())
            if rest:
                self._add_verdicts(found, pod.namespace, need, rest)
        return found

    def scores(self, containers: Containers, names: Sequence[str]) -> dict[str, float]:
        """Return the default strategy's score of each node that aligns, or 0 where it is full."""
        found: dict[str, float] = {}
        for need, own in self._claims.nodes.by_need(containers, names).items():
            if need and own and not self._standing.obstacle:
                with contextlib.suppress(ClientError), self._standing.minding_outages():
                    wanted = shapes.ScheduleRequest(containers=as_json(need), hosts=own)
                    found |= dict.fromkeys(own, 0) | self._client.verdicts(wanted)["fitting"]
        return found

    def _add_verdicts(
        self, found: Judgement, namespace: str, need: Containers, names: list[str]
    ) -> None:
        if obstacle := self._standing.obstacle:
            found.refusals.append(Refusal(obstacle, names))
            return
        try:
            with self._standing.minding_outages():
                verdicts = self._claims.verdicts.of(namespace, need, names)
        except ClientError as error:
            found.refusals.append(Refusal(words.reason_of(error, self._classes), names))
        else:
            found.passing.update(filter(verdicts["fitting"].__contains__, names))
            for each in verdicts["refused"]:
                reason = words.plain(each["reason"], self._classes)
                found.refusals.append(
                    Refusal(reason, each["hosts"], each["cause"] == Cause.NO_ROOM)
                )
