"""What a request's `domain`, `within`, `apart` and `slice` come to on the map, beside its gang."""

import dataclasses
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from placement.model.errors import AgainstTopology, Conflict
from placement.model.requests.scheduling import Affinity, Count, ScheduleRequest, Slice
from placement.model.search.domains import DomainMap
from placement.model.search.host_table import Ints, Mask


@dataclass(frozen=True, eq=False)
class DomainRules:
    """A request's rules, with each level as its depth. A depth of 0 asks for nothing."""

    domains: DomainMap
    members: Mask  # the leaves that its gang is in
    within: int = 0
    apart: int = 0
    slices: int = 0
    step: int = 1  # of which a domain that holds slices gets a multiple
    lacking: Ints | None = None  # what the slices in each of those lack, if it completes them
    # The leaves that may be used, after the words for each reason.
    confinements: dict[str, Mask] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls, domains: DomainMap | None, request: ScheduleRequest, is_empty: bool = False
    ) -> "DomainRules":
        """Return the rules, or raise Invalid, or Conflict if the gang has ceased to meet them.

        In a fleet that `is_empty`, the members rule no domain out.
        """
        if not domains:
            raise AgainstTopology(
                f"{min(request.gang_rules.of_domains)}: the fleet has no topology."
            )
        tree = domains.tree
        within = tree.depth_of(request.within, "within") if request.within else 0
        apart = tree.depth_of(request.apart, "apart") if request.apart else 0
        rules = cls(domains, domains.hosts_by_leaf(request.members.every) > 0, within, apart)
        if request.slice:
            slices = max(within, tree.depth_of(request.slice.within, "slice.within"))
            rules = dataclasses.replace(rules, slices=slices)._sliced(request, request.slice)
        if apart:
            rules._check_apart(request)
        rules.confinements.update(rules._confinements(request, is_empty))
        return rules

    @property
    def binds(self) -> bool:
        """Whether the place of one consumer limits that of another."""
        return bool(self.within or self.apart or self.slices)

    @property
    def is_sliced(self) -> bool:
        return self.step > 1 or self.lacking is not None

    @property
    def has_shares(self) -> bool:
        """Whether a domain may not take as many consumers as its hosts hold."""
        return self.is_sliced or bool(self.apart)

    @property
    def allowed(self) -> Mask:
        allowed: Mask = np.all(list(self.confinements.values()), 0)
        return allowed

    def allowed_of(self, count: Count) -> Count:
        """Return a count in whole slices, or of no more than the gang's slices lack."""
        most = sys.maxsize if self.lacking is None else int(self.lacking.sum())
        return Count._make(min(most, each - each % self.step) for each in count)

    def level(self, depth: int) -> str:
        return self.domains.tree.levels[depth - 1]

    def for_one_slice(self) -> "DomainRules":
        return dataclasses.replace(self, within=self.slices, step=1)

    def _sliced(self, request: ScheduleRequest, asked: Slice) -> "DomainRules":
        """Return the rules for completing the gang's slices, or else for new ones."""
        tree, count = self.domains.tree, len(request.consumers)
        (every, vacancies, arrivals), count_in = request.members, self.domains.hosts_by_leaf
        by_leaf = count_in(every) - count_in(arrivals) if vacancies is None else count_in(vacancies)
        by_leaf[tree.nowhere] = 0
        lacking = tree.sums(by_leaf, self.slices)
        lacking = -lacking % asked.size if vacancies is None else lacking
        if vacancies or (lacking.any() and count <= lacking.sum()):
            return dataclasses.replace(self, lacking=lacking)
        advice = f" The gang's slices lack {lacking.sum()}, which a call of its own can add."
        asked.require_divides(count, advice if lacking.any() else "")
        return dataclasses.replace(self, step=asked.size)

    def _check_apart(self, request: ScheduleRequest) -> None:
        if request.affinity is Affinity.SAME_HOST:
            other = "the affinity same-host"
        elif self.apart <= self.within:
            other = f"within {request.within}"
        elif request.slice and request.slice.size > 1 and self.apart <= self.slices:
            other = f"a slice within {request.slice.within}"
        else:
            return
        raise AgainstTopology(
            f"apart: {other} puts consumers in one {request.apart}, so they cannot each be in "
            "another."
        )

    def _confinements(self, request: ScheduleRequest, is_empty: bool) -> Iterator[tuple[str, Mask]]:
        tree, members = self.domains.tree, self.members
        if request.domain:
            yield f"a host in {request.domain}", tree.leaves_of(request.domain)
        elif self.binds:
            yield f"a host that is in a {tree.levels[-1]}", np.arange(len(members)) < tree.nowhere
        if self.within and members.any():
            if members[tree.nowhere] or np.count_nonzero(tree.sums(members, self.within)) > 1:
                raise Conflict(f"gang: its members are no longer all in one {request.within}.")
            words = f"the {request.within} of the gang's members"
            yield words, tree.sums_around(members, self.within) > 0
        if self.apart and members.any() and not is_empty:
            words = f"a {request.apart} that no member of the gang is in"
            yield words, tree.sums_around(members, self.apart) == 0
        if self.lacking is not None:
            words = f"a {self.level(self.slices)} in which a slice of the gang lacks a member"
            yield words, self.lacking[tree.of_leaves[self.slices]] > 0
