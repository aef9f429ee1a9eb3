"""The query of GET /allocation_candidates."""

from placement.api import extensions, versions
from placement.api.http import grammar
from placement.api.http.parameters import POSITIVE_NUMBER, Parameter, Query
from placement.model.errors import (
    BadQueryValue,
    Invalid,
    LimitExceeded,
    MissingQueryValue,
    RepeatedQueryKey,
    listed,
)
from placement.model.requests import terms
from placement.model.requests.queries import UNSUFFIXED, CandidateQuery, Group, NameFilter
from placement.model.settings import Limits

_UUID = "5b0c1f6e-8a3d-4c27-9e41-0d7a2f93c6b8"
PARAMETERS = (
    Parameter(
        "resources",
        "Amounts by class. Without a suffix each class may come from another provider of the "
        "tree; with one, a single provider gives the whole group.",
        "PCPU:4,MEMORY_MB:8192",
        suffixed=True,
    ),
    Parameter(
        "required",
        "Traits that the group's providers must have, or with `!` must lack. `in:A,B` asks for "
        "either.",
        "HW_CPU_X86_AVX2,!CUSTOM_SLOW",
        since=versions.CANDIDATE_TRAITS,
        suffixed=True,
    ),
    Parameter(
        "preferred",
        "Traits that put a candidate earlier in the answer if the group's providers have them.",
        "CUSTOM_FUNCTION_SSL",
        since=versions.CANDIDATE_TRAITS,
        suffixed=True,
        extension=extensions.PREFERRED,
    ),
    Parameter(
        "member_of",
        "An aggregate that the group's providers must be in, or with `!` must not. `in:A,B` asks "
        "for either.",
        _UUID,
        since=versions.CANDIDATE_AGGREGATES,
        suffixed=True,
    ),
    Parameter(
        "in_tree",
        "Any provider of the one tree that may serve the group.",
        _UUID,
        since=versions.CANDIDATES_IN_TREE,
        suffixed=True,
    ),
    Parameter(
        "group_policy",
        "`isolate` gives each suffixed group its own provider, and `none` lets them meet. "
        "Needed with two or more.",
        "none",
        since=versions.NUMBERED_GROUPS,
    ),
    Parameter(
        "root_required",
        "Traits that the tree's root must have, or with `!` must lack.",
        "!COMPUTE_STATUS_DISABLED",
        since=versions.ROOT_REQUIRED,
    ),
    Parameter(
        "same_subtree",
        "Suffixes of groups, one of whose providers must be, or be above, each of the others.",
        "_CPU,_FPGA",
        since=versions.SAME_SUBTREE,
    ),
    Parameter("limit", "The most candidates to return.", "10", since=versions.CANDIDATE_LIMIT),
)


def parse_query(query: Query, limits: Limits) -> CandidateQuery:
    if max(len(query.suffixes), len(query.all("same_subtree"))) > limits.max_groups:
        raise LimitExceeded("The query has too many groups", "max_groups", limits.max_groups)
    # Of a repeated limit or group_policy, the first counts.
    result_limits = [_limit(text) for text in query.all("limit")]
    policies = query.all("group_policy")
    if not {"none", "isolate"}.issuperset(policies):
        raise Invalid("group_policy: must be 'none' or 'isolate'.")
    root_traits = _root_traits(query)
    same_subtrees = _same_subtrees(query)
    groups = {suffix: grammar.group(query, suffix, limits) for suffix in query.suffixes}
    _check_groups(query, groups, frozenset().union(*same_subtrees))
    if len(groups.keys() - {UNSUFFIXED}) > 1 and not policies:
        raise Invalid("group_policy: is required when there is more than one suffixed group.")
    return CandidateQuery(
        groups,
        isolate=policies[:1] == ["isolate"],
        root_traits=root_traits,
        same_subtrees=same_subtrees,
        limit=result_limits[0] if result_limits else None,
        one_provider_per_tree=query.version < versions.NESTED_CANDIDATES,
        with_mappings=query.version >= versions.MAPPINGS,
    )


def _limit(text: str) -> int:
    if not POSITIVE_NUMBER.fullmatch(text):
        raise Invalid(f"limit: expected a whole number of 1 or more, not '{text}'.")
    return grammar.positive_int("limit", text)


def _root_traits(query: Query) -> NameFilter:
    if len(query.all("root_required")) > 1:
        raise RepeatedQueryKey("root_required: may be given only once.")
    text = query.last("root_required")
    traits = NameFilter() if text is None else terms.trait_list("root_required", text)
    _refuse_contradictions("root_required", traits, BadQueryValue)
    return traits


def _same_subtrees(query: Query) -> tuple[frozenset[str], ...]:
    """Return the sets of suffixes that the `same_subtree` keys name, without duplicates."""
    subtrees = [frozenset(map(str.strip, text.split(","))) for text in query.all("same_subtree")]
    if any(UNSUFFIXED in suffixes for suffixes in subtrees):
        raise BadQueryValue("same_subtree: has an empty suffix. Only suffixed groups can be named.")
    return tuple(dict.fromkeys(subtrees))


def _check_groups(query: Query, groups: dict[str, Group], in_subtrees: frozenset[str]) -> None:
    """Refuse groups that contradict themselves, or that lack resources where they need them."""
    resourceless = {suffix for suffix, group in groups.items() if not group.resources}
    lacking = listed(f"resources{suffix}" for suffix in resourceless - in_subtrees) or "resources"
    if query.version < versions.SAME_SUBTREE and (resourceless or not groups):
        raise Invalid(f"{lacking}: is required.")
    if len(resourceless) == len(groups):
        raise MissingQueryValue("resources: at least one group must ask for resources.")
    if resourceless - in_subtrees:
        raise BadQueryValue(f"{lacking}: is required, unless same_subtree names the group.")
    if unknown := in_subtrees - groups.keys():
        raise BadQueryValue(f"same_subtree: no group has the suffix {listed(unknown)}.")
    for suffix, group in groups.items():
        _refuse_contradictions(f"required{suffix}", group.traits, Invalid)


def _refuse_contradictions(key: str, traits: NameFilter, error_class: type[Invalid]) -> None:
    if both := traits.contradictions:
        raise error_class(f"{key}: {listed(both)} is both required and forbidden.")
