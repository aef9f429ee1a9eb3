"""The values of query parameters: resources, traits, aggregates, and the groups made of them."""

import re
from collections.abc import Iterable

from placement.api import versions
from placement.api.http.parameters import Query
from placement.model.errors import Invalid, LimitExceeded
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import canonical_uuid
from placement.model.requests.queries import Group, NameFilter
from placement.model.settings import Limits

_DIGITS = re.compile(r"[0-9]+")
_NO_FILTER = NameFilter()
_PAST_ANY_AMOUNT = MAX_AMOUNT + 1


def positive_int(key: str, text: str) -> int:
    """Return a whole number of 1 or more. Any above MAX_AMOUNT becomes MAX_AMOUNT + 1."""
    digits = text.strip().removeprefix("+").lstrip("0")
    if not _DIGITS.fullmatch(digits):
        raise Invalid(f"{key}: expected a whole number of 1 or more, not '{text}'.")
    return min(int(digits[: len(str(MAX_AMOUNT)) + 1]), _PAST_ANY_AMOUNT)


def bigint(key: str, text: str) -> int:
    """Return a whole number of 0 or more that fits an SQL BIGINT."""
    if not _DIGITS.fullmatch(text) or len(text) > 18:
        raise Invalid(f"{key}: expected a whole number of up to 18 digits, not '{text}'.")
    return int(text)


def uuid(key: str, text: str) -> str:
    canonical = canonical_uuid(text.strip())
    if canonical is None:
        raise Invalid(f"{key}: '{text}' is not a uuid.")
    return canonical


def optional_uuid(query: Query, key: str) -> str | None:
    text = query.last(key)
    return None if text is None else uuid(key, text)


def resources(key: str, text: str) -> tuple[tuple[str, int], ...]:
    """Return the (class, amount) pairs of `VCPU:2,MEMORY_MB:1024`."""
    amounts = {}
    for item in text.split(","):
        name, colon, amount = item.partition(":")
        if not name or not colon:
            raise Invalid(f"{key}: expected a list such as VCPU:2,MEMORY_MB:1024, not '{text}'.")
        amounts[name] = positive_int(f"{key}: {name}", amount)
    return tuple(amounts.items())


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


def traits(query: Query, key: str) -> NameFilter:
    """Return the filter for a key such as `required`. Older versions read only its last value."""
    if not (texts := query.all(key)):
        return _NO_FILTER
    parts = []
    for text in texts if query.version >= versions.ANY_TRAITS else texts[-1:]:
        if text.startswith("in:"):
            query.require(versions.ANY_TRAITS, f"{key}: 'in:'")
            choice = trait_list(key, text.removeprefix("in:"))
            if choice.forbidden:
                raise Invalid(f"{key}: '!' cannot be used inside 'in:'. Repeat {key} instead.")
            parts.append(NameFilter((choice.names,)))
        else:
            parts.append(trait_list(key, text))
            if parts[-1].forbidden:
                query.require(versions.FORBIDDEN_TRAITS, f"{key}: '!'")
    return _all_of(parts)


def aggregates(query: Query, key: str) -> NameFilter:
    """Return the filter for a key such as `member_of`, all of whose values must hold."""
    if not (texts := query.all(key)):
        return _NO_FILTER
    if len(texts) > 1:
        query.require(versions.REPEATED_MEMBER_OF, f"{key}: repeating it")
    parts = []
    for text in texts:
        if forbids := text.startswith("!"):
            query.require(versions.FORBIDDEN_AGGREGATES, f"{key}: '!'")
        listed = text.removeprefix("!")
        if "," in listed and not listed.startswith("in:"):
            raise Invalid(f"{key}: a list of aggregates must start with 'in:' or '!in:'.")
        uuids = frozenset(uuid(key, item) for item in listed.removeprefix("in:").split(","))
        parts.append(NameFilter(forbidden=uuids) if forbids else NameFilter((uuids,)))
    return _all_of(parts)


def group(query: Query, suffix: str, limits: Limits) -> Group:
    """Return the group that the keys with this suffix describe."""
    amounts = query.last(f"resources{suffix}")
    found = Group(
        () if amounts is None else resources(f"resources{suffix}", amounts),
        traits(query, f"required{suffix}"),
        aggregates(query, f"member_of{suffix}"),
        optional_uuid(query, f"in_tree{suffix}"),
        _preferred(query, f"preferred{suffix}"),
    )
    check_term_limit(found, limits)
    return found


def _preferred(query: Query, key: str) -> frozenset[str]:
    if not (texts := query.all(key)):
        return frozenset()
    listed = trait_list(key, ",".join(texts))
    if listed.forbidden:
        raise Invalid(f"{key}: '!' cannot be used here.")
    return listed.names


def flag(key: str, text: str | None) -> bool:
    """Return `true` or `false` in any case as a bool. A key that is not given is false."""
    if (word := (text or "false").lower()) not in ("true", "false"):
        raise Invalid(f"{key}: must be true or false.")
    return word == "true"


def check_term_limit(group: Group, limits: Limits) -> None:
    """Raise LimitExceeded if the group has more conditions than [limits] max_group_terms."""
    terms = len(group.resources) + len(group.traits.required) + len(group.aggregates.required)
    terms += len(group.preferred)
    if terms > limits.max_group_terms:
        raise LimitExceeded(
            "A group asks for too many classes, traits and aggregates",
            "max_group_terms",
            limits.max_group_terms,
        )


def _all_of(parts: Iterable[NameFilter]) -> NameFilter:
    """Return the conjunction of the filters, without duplicates."""
    required: dict[frozenset[str], None] = {}
    forbidden: set[str] = set()
    for part in parts:
        required |= dict.fromkeys(part.required)
        forbidden |= part.forbidden
    return NameFilter(tuple(required), frozenset(forbidden))
