"""Steering the search on one host towards some amounts, by hiding other room from it.

The search itself knows nothing of this, so what it finds obeys all the request's rules.
"""

import bisect
from collections import Counter
from collections.abc import Callable, Mapping

from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.plan import Plan
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.hardware import is_device_class
from placement.model.requests.relocation import Held

Search = Callable[[Host], Plan | None]
_Key = tuple[str, str]  # a provider's uuid and a class


def taking_exactly(host: Host, exact: Held, search: Search) -> Plan | None:
    """Return a plan that takes just these amounts, which are all that it needs, or None."""
    wanted = _by_key(exact)
    return search(host.copy(lambda each: min(each.free, wanted.get(_key(each), 0))))


def keeping_most(host: Host, held: Held, search: Search) -> Plan | None:
    """Return a plan that takes much of what is held: devices first, and then CPUs.

    It is greedy. Of one inventory after another it hides what the plan takes beyond the amounts
    held, as far as the request then still fits (binary search).
    """
    own, caps = Counter(_by_key(held)), dict[_Key, int]()

    def under(more: Mapping[_Key, int]) -> Plan | None:
        limits = {**caps, **more}
        return search(host.copy(lambda each: min(each.free, limits.get(_key(each), each.free))))

    best = search(host)
    for name in sorted(
        {name for _, name in own}, key=lambda e: (not is_device_class(e), e != PCPU, e)
    ):
        while best:
            taken = _taken(best)
            lost = sum(amount for key, amount in (own - taken).items() if key[1] == name)
            excess = [key for key in taken - own if key[1] == name and key not in caps]
            if not (lost and excess):
                break
            key = excess[0]
            amounts = range(max(own[key], taken[key] - lost), taken[key])
            fits = amounts and under({key: amounts[0]})
            at = 0 if fits else bisect.bisect(amounts, False, key=lambda n: bool(under({key: n})))
            caps[key] = amounts.start + at
            best = fits or under({}) or best
        if best:  # so that no later class undoes it
            every = map(_key, host.inventories.get(name, ()))
            caps |= {key: _taken(best)[key] for key in every}
    return best


def _key(inventory: HostInventory) -> _Key:
    return inventory.provider.uuid, inventory.resource_class


def _by_key(held: Held) -> dict[_Key, int]:
    return {(uuid, name): amount for uuid, name, amount in held}


def _taken(plan: Plan) -> Counter[_Key]:
    return Counter({_key(plan.inventories[key]): amount for key, amount in plan.amounts.items()})
