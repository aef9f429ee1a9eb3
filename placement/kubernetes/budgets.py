"""Disruption budgets, read as kube-scheduler reads them when it preempts."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from placement.kubernetes.pods import Json, Pod
from placement.model.requests.victims import violations


class Budgets:
    def __init__(self, budgets: Iterable[Json]) -> None:
        self.allowed: dict[str, int] = {}  # disruptions, by the name of each budget that was met
        self._by_namespace = defaultdict[str, list[tuple[Json, list[Json]]]](list)
        for each in budgets:
            if terms := _terms(each["spec"].get("selector") or {}):  # an empty one matches nothing
                self._by_namespace[each["metadata"]["namespace"]].append((each, terms))
        self._selecting = functools.cache(self._select)  # since replicas have the same labels

    def of(self, pod: Pod) -> list[str]:
        """Return the names of the budgets that evicting the pod draws on."""
        if pod.ends_by or not pod.labels:
            return []
        found = []
        for each in self._selecting(pod.namespace, frozenset(pod.labels.items())):
            status = each.get("status") or {}
            if pod.name not in (status.get("disruptedPods") or ()):
                found.append(name := f"{pod.namespace}/{each['metadata']['name']}")
                self.allowed[name] = max(0, status.get("disruptionsAllowed") or 0)
        return found

    def violations(self, pods: Iterable[Pod]) -> int:
        """Return how many of the pods, evicted in this order, meet a budget that is used up."""
        return violations(map(self.of, pods), self.allowed)

    def _select(self, namespace: str, pairs: frozenset[tuple[str, str]]) -> list[Json]:
        labels, own = dict(pairs), self._by_namespace[namespace]
        return [each for each, terms in own if all(_holds(term, labels) for term in terms)]


def _terms(selector: Json) -> list[Json]:
    labels = (selector.get("matchLabels") or {}).items()
    equal = [{"key": key, "operator": "In", "values": [value]} for key, value in labels]
    return [*equal, *(selector.get("matchExpressions") or ())]


def _holds(term: Json, labels: Mapping[str, str]) -> bool:
    key, operator = term["key"], str(term["operator"])
    if operator in ("In", "NotIn"):
        return (labels.get(key) in term["values"]) == (operator == "In")
    return (key in labels) == (operator == "Exists")
