"""Which requests are sent to both services, and how their answers differ."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

from placement.cli.comparing import known
from placement.cli.comparing.known import Difference
from placement.cli.comparing.services import CANDIDATES, Answer, Get, Service
from placement.client.core import path
from placement.model.errors import SetupError

_PARTS = ("inventories", "aggregates", "allocations")
_FORBIDDEN_TRAITS = 22  # a microversion


class Finding(NamedTuple):
    """The differences between the two answers to one request. They are (A's, B's)."""

    request: Get
    unknown: list[Difference]
    known: set[str]  # the reasons for the others


Task = Callable[[], list[Finding]]


class Stage(NamedTuple):
    what: str
    tasks: Sequence[Task]  # which may run at the same time


class Comparison:
    def __init__(self, a: Service, b: Service) -> None:
        self.services = a, b
        self.version = min(a.newest_version, b.newest_version)
        self.names: dict[str, str] = {}  # of the providers that both have, by uuid
        self._other_traits: set[str] = set()  # the providers whose traits may differ
        self._consumers: set[str] = set()
        ours = next((each for each in (a, b) if each.is_ours), None)
        self._known = known.Explainer(ours if a.is_ours != b.is_ours else None)

    def stages(self, logged: Sequence[Get]) -> Iterator[Stage]:
        """Yield the stages. Each must have run before the next is asked for."""
        lists = [partial(self._read, target) for target in ("/resource_classes", "/traits")]
        yield Stage("Lists", [self._list_providers, *lists])
        yield Stage("Traits", self._trait_tasks())
        yield Stage("Providers", [partial(self._provider, uuid) for uuid in self.names])
        yield Stage("Consumers", [partial(self._consumer, u) for u in sorted(self._consumers)])
        if logged:
            yield Stage("Logged requests", [partial(self._replay, each) for each in logged])

    def _list_providers(self) -> list[Finding]:
        request = Get("/resource_providers", self.version)
        answers = self._ask(request)
        a, b = map(_providers_in, answers, self.services)
        self.names = {uuid: each["name"] for uuid, each in a.items() if uuid in b}
        return self._findings(request, answers)

    def _trait_tasks(self) -> list[Task]:
        """Return tasks that find the providers whose traits differ, by an inverted index.

        A fleet has far fewer traits than providers, and OpenStack Placement is slow per request.
        """
        answers = self._ask(Get("/traits?associated=true", self.version))
        a, b = (answer.body.get("traits", {}) for answer in answers)
        if self.version < _FORBIDDEN_TRAITS or any(each.status != 200 for each in answers):
            self._other_traits.update(self.names)
            return []
        return [partial(self._trait, name, (name in a, name in b)) for name in a | b]

    def _trait(self, name: str, is_used: tuple[bool, bool]) -> list[Finding]:
        """Note the providers that have the trait in only one of the services."""
        (first, used_by_first), (second, used_by_second) = sorted(
            zip(self.services, is_used, strict=True), key=lambda pair: not pair[0].is_ours
        )
        holders = self._listed(first, name) if used_by_first else set()
        if not used_by_second:
            self._other_traits.update(holders)
        elif len(holders) > len(self.names) / 2:  # those that lack it make the shorter list
            lacking = self._listed(second, f"!{name}")
            self._other_traits.update(lacking ^ (self.names.keys() - holders))
        else:
            self._other_traits.update(self._listed(second, name) ^ holders)
        return []

    def _listed(self, service: Service, required: str) -> set[str]:
        request = Get(f"/resource_providers?{urlencode({'required': required})}", self.version)
        return set(_providers_in(service.get(request), service))

    def _provider(self, uuid: str) -> list[Finding]:
        findings = []
        for part in (*_PARTS, "traits") if uuid in self._other_traits else _PARTS:
            request = Get(path("resource_providers", uuid, part), self.version)
            answers = self._ask(request)
            for answer in answers:
                self._consumers.update(answer.body.get("allocations", ()))
                # The list of providers has shown a difference in it once already.
                answer.body.pop("resource_provider_generation", None)
            findings += self._findings(request, answers)
        return findings

    def _consumer(self, uuid: str) -> list[Finding]:
        """Compare a consumer's owner and type. What it holds was compared with the providers."""
        request = Get(path("allocations", uuid), self.version)
        answers = self._ask(request)
        for answer in answers:
            answer.body.pop("allocations", None)
        return self._findings(request, answers)

    def _replay(self, request: Get) -> list[Finding]:
        """Compare a logged request.

        A `limit` lets each service choose other candidates, so if it cuts a list, the whole
        lists are compared in their place.
        """
        answers = self._ask(request)
        findings = self._findings(request, answers)
        counts = [sum(answer.body.get(CANDIDATES, {}).values()) for answer in answers]
        is_cut = any(("limit", str(count)) in request.query for count in counts)
        if not (findings and is_cut and answers[0].status == answers[1].status):
            return findings
        query = urlencode([each for each in request.query if each[0] != "limit"], safe=":,!")
        whole = request._replace(target=f"{request.path}?{query}")
        answers = self._ask(whole)
        if counts[0] == counts[1] and any(each.is_past_a_limit for each in answers):
            return [Finding(request, [], {known.TOO_MANY_TO_LIST})]
        # Equal lists that were cut to different lengths are still a difference.
        return self._findings(whole, answers) or (findings if counts[0] != counts[1] else [])

    def _read(self, target: str) -> list[Finding]:
        request = Get(target, self.version)
        return self._findings(request, self._ask(request))

    def _ask(self, request: Get) -> list[Answer]:
        return [service.get(request) for service in self.services]

    def _findings(self, request: Get, answers: list[Answer]) -> list[Finding]:
        """Return one finding if the answers differ, and otherwise none."""
        a, b = answers
        if a.status != b.status or a.status >= 500:
            differences = [Difference((known.STATUS,), _outcome(a), _outcome(b))]
        else:
            differences = list(_differences(a.body, b.body))
        if not differences:
            return []
        finding = Finding(request, [], set())
        reasons = self._known.reasons(request, answers, differences, self.services[0])
        for difference, reason in zip(differences, reasons, strict=True):
            if reason:
                finding.known.add(reason)
            else:
                finding.unknown.append(difference)
        return [finding]


def _providers_in(answer: Answer, service: Service) -> dict[str, Any]:
    if answer.status != 200:
        raise SetupError(f"{service.client.url} fails to list providers: {_outcome(answer)}")
    return dict(answer.body["resource_providers"])


def _outcome(answer: Answer) -> int | str:
    return f"{answer.status} {answer.error}" if answer.error else answer.status


def _differences(a: Any, b: Any, at: tuple[str, ...] = ()) -> Iterator[Difference]:
    """Yield each deepest place at which two values in normal form differ."""
    if a == b:
        return
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from _differences(a.get(key, known.ABSENT), b.get(key, known.ABSENT), (*at, key))
    else:
        yield Difference(at, a, b)
