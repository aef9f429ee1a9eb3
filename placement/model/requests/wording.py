"""The conditions of a request in words, for explanations."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import Affinity, GangRules

Names = Mapping[str, str]  # what to call providers and the aggregates of pools, by uuid
_NO_NAMES: Names = MappingProxyType({})
_AFFINITIES = {
    Affinity.ANY: "",
    Affinity.SAME_HOST: " on one host",
    Affinity.DIFFERENT_HOSTS: " on different hosts",
}


def group(asked: Group, names: Names = _NO_NAMES) -> str:
    """Return what the group asks, as a phrase that can follow "a provider"."""
    aggregates = {each: names.get(each, f"aggregate {each}") for each in asked.aggregates.names}
    phrases = [
        *([f"with room for {amounts(asked.resources)}"] if asked.resources else []),
        *_filter(asked.traits, "with", "without", _NO_NAMES),
        *_filter(asked.aggregates, "in", "outside", aggregates),
        *([f"in the tree of {names.get(asked.in_tree, asked.in_tree)}"] if asked.in_tree else []),
    ]
    return ", ".join(phrases)


def amounts(resources: Iterable[tuple[str, int]]) -> str:
    return " and ".join(f"{amount} {name}" for name, amount in resources)


def parents(groups: Iterable[Group]) -> str:
    """Return what the groups' `same_parent` asks, as a phrase that can follow "with", or ""."""
    tied = dict.fromkeys(" and ".join(sorted(e.same_parent)) for e in groups if e.same_parent)
    return ", and ".join(f"{classes} beneath one parent" for classes in tied)


def _filter(asked: NameFilter, required: str, forbidden: str, names: Names) -> list[str]:
    sets = [*((required, each) for each in asked.required), (forbidden, asked.forbidden)]
    return [
        f"{word} {' or '.join(sorted(names.get(each, each) for each in some))}"
        for word, some in sets
        if some
    ]


def gang(rules: GangRules) -> str:
    """Return how a gang's consumers must lie, as a phrase that can follow their number."""
    where = _AFFINITIES[rules.affinity]
    where += " in one of the aggregates" * (len(rules.same_aggregate) > 1)
    return where + (f" in one {rules.within}" if rules.within else "") + among_domains(rules)


def among_domains(rules: GangRules) -> str:
    """Return the end of that phrase, on `slice` and `apart`."""
    phrases = rules.slice, rules.apart and f"each in another {rules.apart}"
    return "".join(f", {each}" for each in phrases if each)


def only_some_fit(fitting: int, wanted: int, noun: str = "consumers") -> str:
    return f"Only {fitting} of the {wanted} {noun} fit"
