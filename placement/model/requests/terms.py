"""The syntax of conditions on traits and aggregates, which queries and schedule requests share."""

from collections.abc import Iterable

from placement.model.errors import Invalid, LimitExceeded
from placement.model.names import canonical_uuid
from placement.model.requests.queries import Group, NameFilter


def uuid(key: str, text: str) -> str:
    canonical = canonical_uuid(text.strip())
    if canonical is None:
        raise Invalid(f"{key}: '{text}' is not a uuid.")
    return canonical


def trait_list(key: str, text: str) -> NameFilter:
    """Return the filter for `A,B,!C`, which requires A and B and forbids C."""
    names = [name.strip() for name in text.split(",")]
    if not all(name.removeprefix("!") for name in names):
        raise Invalid(f"{key}: expected a list such as HW_CPU_X86_AVX,!CUSTOM_SLOW, not '{text}'.")
    if any(name.startswith("in:") for name in names):
        raise Invalid(f"{key}: 'in:' cannot be used here, or after another trait.")
    return NameFilter(
        tuple(frozenset([name]) for name in dict.fromkeys(names) if not name.startswith("!")),
        frozenset(name[1:] for name in names if name.startswith("!")),
    )


def traits(key: str, text: str) -> NameFilter:
    """Return the filter for a `trait_list`, or for `in:A,B`, which requires either."""
    if not text.startswith("in:"):
        return trait_list(key, text)
    choice = trait_list(key, text.removeprefix("in:"))
    if choice.forbidden:
        raise Invalid(f"{key}: '!' cannot be used inside 'in:'. Repeat {key} instead.")
    return NameFilter((choice.names,))


def aggregates(key: str, text: str) -> NameFilter:
    """Return the filter for a uuid or `in:` some, which a leading `!` forbids."""
    listed = text.removeprefix("!")
    if "," in listed and not listed.startswith("in:"):
        raise Invalid(f"{key}: a list of aggregates must start with 'in:' or '!in:'.")
    uuids = frozenset(uuid(key, item) for item in listed.removeprefix("in:").split(","))
    return NameFilter(forbidden=uuids) if text.startswith("!") else NameFilter((uuids,))


def all_of(parts: Iterable[NameFilter]) -> NameFilter:
    """Return the conjunction of the filters, without duplicates."""
    required: dict[frozenset[str], None] = {}
    forbidden: set[str] = set()
    for part in parts:
        required |= dict.fromkeys(part.required)
        forbidden |= part.forbidden
    return NameFilter(tuple(required), frozenset(forbidden))


def check_limit(group: Group, max_group_terms: int) -> None:
    """Raise LimitExceeded if the group has more conditions than [limits] max_group_terms."""
    terms = len(group.resources) + len(group.traits.required) + len(group.aggregates.required)
    terms += len(group.preferred)
    if terms > max_group_terms:
        what = "A group asks for too many classes, traits and aggregates"
        raise LimitExceeded(what, "max_group_terms", max_group_terms)
