"""For each limit, a request of any size. Tests go past the limits, and a benchmark up to them."""

import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from placement.model import clock
from placement.model.descriptions.applying import uuid_of
from placement.model.settings import Limits
from tests.support.calls.api import claim_body
from tests.support.calls.scheduling import schedule_body

_SEARCH = "/allocation_candidates?"
_TRAITS = [f"CUSTOM_T{n}" for n in range(Limits().max_group_terms + 1)]


def _holder(name, resource_class, total, **more):
    return {"name": name, "inventories": {resource_class: {"total": total}}, **more}


FLEET = {
    "trees": [
        _holder("roomy", "VCPU", 10**6, traits=_TRAITS),
        # Groups that each take one of these ten have 10, 100, 1,000 and more candidates.
        {"name": "wide", "descendants": [_holder(f"gpu{n}", "PGPU", 8) for n in range(10)]},
        {"name": "tight", "descendants": [_holder(f"vf{n}", "VGPU", 1001) for n in range(12)]},
    ]
}


class Case(NamedTuple):
    option: str
    request: Callable[[int], tuple[str, str, Any]]  # method, path and body, by size

    @property
    def limit(self):
        return getattr(Limits(), self.option)


def _groups(resources):
    numbered = (f"resources{n}={each}" for n, each in enumerate(resources, 1))
    return "&".join([*numbered, "group_policy=none"])


def _body(size):
    one = claim_body({}, project="p" * 36, user="u" * 36)
    count = math.floor(size / 240) if size <= Limits().max_body_bytes else size // 200
    return "POST", "/allocations", {uuid_of(f"consumer{n}"): one for n in range(count)}


def _chain(depth):
    below = [{"name": f"$host:{n}"} | ({"parent": n - 1} if n else {}) for n in range(depth - 1)]
    return "POST", "/fleet/apply", {"trees": [{"name": f"deep{depth}", "descendants": below}]}


def _candidates(size):
    limit = f"&limit={size}" if size <= Limits().max_candidates else ""
    return "GET", _SEARCH + _groups(["PGPU:1"] * 8) + limit, None


def _schedule_groups(count):
    groups = {f"g{n}": {"resources": {"VCPU": n + 1}} for n in range(count)}
    return "POST", "/schedule", {"groups": groups}


def _gang(count):
    return "POST", "/schedule", schedule_body({"VCPU": 1}, [f"{count}:{n}" for n in range(count)])


def _traits(key, count):
    return "GET", f"{_SEARCH}resources=VCPU:1&{key}={','.join(_TRAITS[:count])}", None


def _packing(_size):
    """Even amounts for odd capacities: their sum fits, and only trying shows that they do not."""
    amounts = [250 + 2 * (n * 37 % 84) for n in range(35)]
    amounts.append(12 * 1001 - 2 - sum(amounts))
    return "GET", _SEARCH + _groups(f"VGPU:{amount}" for amount in amounts), None


def _booking(ahead, days):
    window = {"start": f"{clock.now() + timedelta(ahead)}Z", "duration": days * 86_400}
    body = schedule_body({"VCPU": 1}, project_id="project", user_id="user", dry_run=True)
    return "POST", "/reservations", body | window


CASES = {
    "a body": Case("max_body_bytes", _body),
    "groups of a query": Case(
        "max_groups", lambda n: ("GET", _SEARCH + _groups(f"VCPU:{i + 1}" for i in range(n)), None)
    ),
    "groups of a schedule": Case("max_groups", _schedule_groups),
    "consumers": Case("max_consumers", _gang),
    "preferred traits": Case("max_preferred", lambda n: _traits("preferred", n)),
    "terms of a group": Case("max_group_terms", lambda n: _traits("required", n - 1)),
    "a host list": Case("max_hosts", lambda n: ("PUT", "/pools/all", {"hosts": f"n[1-{n}]"})),
    "a tree's depth": Case("max_tree_depth", _chain),
    "candidates": Case("max_candidates", _candidates),
    "days ahead": Case("max_days_ahead", lambda n: _booking(n, 1)),
    "days booked": Case("max_days_booked", lambda n: _booking(1, n)),
    "a preemptible lease": Case(
        "max_preemptible_ttl",
        lambda n: ("POST", "/schedule", schedule_body({"VCPU": 1}, preemptible=True, ttl=n)),
    ),
    "the search": Case("search_budget", _packing),
}
