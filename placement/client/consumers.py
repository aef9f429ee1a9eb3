"""The routes that find candidates, make claims and release them."""

from collections.abc import Iterator, Mapping
from typing import cast

from placement.client import shapes
from placement.client.core import Core, Query, flag, given, path
from placement.client.errors import Preempting


class ConsumerRoutes(Core):
    def candidates(self, query: Query) -> shapes.Candidates:
        """Return the ways to serve a query, as GET /allocation_candidates lists them."""
        return cast(shapes.Candidates, self.request("GET", "/allocation_candidates", query=query))

    def explain(self, query: Query) -> shapes.Explanation:
        """Return whether a query for candidates fits, and if not, which constraint blocks it."""
        return cast(
            shapes.Explanation, self.request("GET", "/allocation_candidates/explain", query=query)
        )

    def schedule(self, request: shapes.ScheduleRequest) -> shapes.Schedule:
        """Return the best placements for a request.

        If the request has `consumers`, it also claims for them, or raises NoFit. That is
        idempotent: a claim that is sent twice is made once. A claim with `preempt` raises
        Preempting for as long as its victims are there, which the method `preempt` waits out.
        """
        answer = self.request("POST", "/schedule", request, repeatable=True)
        if "ready_at" in answer:
            raise Preempting(answer)
        return cast(shapes.Schedule, answer)

    def verdicts(self, request: shapes.ScheduleRequest) -> shapes.Verdicts:
        """Return whether one consumer would fit each of the request's `hosts`, and if not, why."""
        answer = self.request("POST", "/schedule/verdicts", request, repeatable=True)
        return cast(shapes.Verdicts, answer)

    def victims(self, request: shapes.VictimsRequest) -> shapes.Victims:
        """Return the fewest candidates whose leaving makes a pod fit, on each host that has any."""
        answer = self.request("POST", "/schedule/victims", request, repeatable=True)
        return cast(shapes.Victims, answer)

    def adopt(
        self, host: str, containers: list[shapes.Container], consumer: shapes.NewConsumer
    ) -> shapes.Placement:
        """Claim for a pod that is on the host already, whatever quotas and bookings say."""
        body = {"host": host, "containers": containers, "consumer": consumer}
        return cast(
            shapes.Placement, self.request("POST", "/schedule/adopt", body, repeatable=True)
        )

    def correct_pods(
        self,
        host: str,
        pods: Mapping[str, Mapping[str, str]],
        *,
        devices: Mapping[str, Mapping[str, Mapping[str, int | None]]] | None = None,
        memory: Mapping[str, Mapping[str, shapes.MemoryBlocks]] | None = None,
    ) -> shapes.Correction:
        """Give a host's pods what its kubelet has chosen. All is by a pod's uid.

        `pods` then has CPU lists by container, `devices` NUMA nodes by class and device id, and
        `memory` blocks by container.
        """
        body = given(host=host, pods=pods, devices=devices or None, memory=memory or None)
        return cast(shapes.Correction, self.request("POST", "/reports/pods", body, repeatable=True))

    def get_allocations(self, consumer: str) -> shapes.Claim:
        return cast(shapes.Claim, self.request("GET", path("allocations", consumer)))

    def set_allocations(self, consumer: str, claim: shapes.Claim) -> None:
        self.request("PUT", path("allocations", consumer), claim)

    def set_many_allocations(self, claims: Mapping[str, shapes.Claim]) -> None:
        """Replace the allocations of several consumers, keyed by uuid, in one transaction."""
        self.request("POST", "/allocations", dict(claims))

    def delete_allocations(self, consumer: str) -> None:
        self.request("DELETE", path("allocations", consumer))

    def reshape(
        self, inventories: Mapping[str, shapes.Inventories], claims: Mapping[str, shapes.Claim]
    ) -> None:
        """Replace providers' inventories and consumers' allocations in one transaction."""
        body = {"inventories": dict(inventories), "allocations": dict(claims)}
        self.request("POST", "/reshaper", body)

    def get_usages(
        self, project_id: str, *, user_id: str | None = None, consumer_type: str | None = None
    ) -> dict[str, shapes.Amounts]:
        """Return a project's usage by consumer type, each with its `consumer_count`."""
        query = given(project_id=project_id, user_id=user_id, consumer_type=consumer_type)
        return cast(
            dict[str, shapes.Amounts], self.request("GET", "/usages", query=query)["usages"]
        )

    def consumers(
        self,
        *,
        host: str | None = None,
        provider: str | None = None,
        project_id: str | None = None,
        user_id: str | None = None,
        consumer_type: str | None = None,
        older_than: int | None = None,
        gang: str | None = None,
        name: str | None = None,
        domain: str | None = None,
        moving: bool | None = None,
        preemptible: bool | None = None,
        search: str | None = None,
        page_size: int | None = None,
    ) -> Iterator[shapes.Consumer]:
        """Return an iterator over the consumers that pass every filter.

        `host` stands for a provider's whole tree, and `provider` for that one provider. `search`
        is part of a name or a project, or the start of a uuid.
        """
        query = {
            "host": host,
            "provider": provider,
            "project_id": project_id,
            "user_id": user_id,
            "consumer_type": consumer_type,
            "older_than": older_than,
            "gang": gang,
            "name": name,
            "domain": domain,
            "moving": flag(moving),
            "preemptible": flag(preemptible),
            "search": search,
            "limit": page_size,
        }
        return self.pages("/consumers", "consumers", query)

    def holds(
        self, *, project_id: str | None = None, page_size: int | None = None
    ) -> Iterator[shapes.Waiter]:
        """Return an iterator over the consumers that wait for the room of their victims."""
        return self.pages("/holds", "holds", {"project_id": project_id, "limit": page_size})

    def get_consumer(self, uuid: str) -> shapes.Consumer:
        return cast(shapes.Consumer, self.request("GET", path("consumers", uuid)))

    def renew(self, uuid: str, ttl: int | None = None) -> shapes.Consumer:
        """Extend a consumer's lease, and return the consumer."""
        address = path("consumers", uuid, "renew")
        return cast(shapes.Consumer, self.request("POST", address, given(ttl=ttl), repeatable=True))
