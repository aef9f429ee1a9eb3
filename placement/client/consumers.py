"""The routes that find room, claim it and give it back."""

from collections.abc import Iterator, Mapping
from typing import cast

from placement.client import shapes
from placement.client.core import Core, Query, given, path


class ConsumerRoutes(Core):
    def candidates(self, query: Query) -> shapes.Candidates:
        return cast(shapes.Candidates, self.request("GET", "/allocation_candidates", query=query))

    def explain(self, query: Query) -> shapes.Explanation:
        return cast(
            shapes.Explanation, self.request("GET", "/allocation_candidates/explain", query=query)
        )

    def schedule(self, request: shapes.ScheduleRequest) -> shapes.Schedule:
        """With `consumers` it claims, or raises NoFit. A claim sent twice is made once."""
        return cast(shapes.Schedule, self.request("POST", "/schedule", request, repeatable=True))

    def get_allocations(self, consumer: str) -> shapes.Claim:
        return cast(shapes.Claim, self.request("GET", path("allocations", consumer)))

    def set_allocations(self, consumer: str, claim: shapes.Claim) -> None:
        self.request("PUT", path("allocations", consumer), claim)

    def set_many_allocations(self, claims: Mapping[str, shapes.Claim]) -> None:
        self.request("POST", "/allocations", dict(claims))

    def delete_allocations(self, consumer: str) -> None:
        self.request("DELETE", path("allocations", consumer))

    def reshape(
        self, inventories: Mapping[str, shapes.Inventories], claims: Mapping[str, shapes.Claim]
    ) -> None:
        body = {"inventories": dict(inventories), "allocations": dict(claims)}
        self.request("POST", "/reshaper", body)

    def get_usages(
        self, project_id: str, *, user_id: str | None = None, consumer_type: str | None = None
    ) -> dict[str, shapes.Amounts]:
        """By consumer type, each with its `consumer_count`."""
        query = given(project_id=project_id, user_id=user_id, consumer_type=consumer_type)
        return cast(
            dict[str, shapes.Amounts], self.request("GET", "/usages", query=query)["usages"]
        )

    def consumers(
        self,
        *,
        host: str | None = None,
        project_id: str | None = None,
        user_id: str | None = None,
        consumer_type: str | None = None,
        older_than: int | None = None,
        page_size: int | None = None,
    ) -> Iterator[shapes.Consumer]:
        query = {
            "host": host,
            "project_id": project_id,
            "user_id": user_id,
            "consumer_type": consumer_type,
            "older_than": older_than,
            "limit": page_size,
        }
        return self.pages("/consumers", "consumers", query)

    def get_consumer(self, uuid: str) -> shapes.Consumer:
        return cast(shapes.Consumer, self.request("GET", path("consumers", uuid)))

    def renew(self, uuid: str, ttl: int | None = None) -> shapes.Consumer:
        address = path("consumers", uuid, "renew")
        return cast(shapes.Consumer, self.request("POST", address, given(ttl=ttl), repeatable=True))
