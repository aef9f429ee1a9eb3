"""The values of query parameters: resources, traits, aggregates, and the groups made of them."""

import re

from placement.api import versions
from placement.api.http.parameters import Query
from placement.model.errors import Invalid
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.requests import terms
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


def optional_uuid(query: Query, key: str) -> str | None:
    text = query.last(key)
    return None if text is None else terms.uuid(key, text)


def resources(key: str, text: str) -> tuple[tuple[str, int], ...]:
    """Return the (class, amount) pairs of `VCPU:2,MEMORY_MB:1024`."""
    amounts = {}
    for item in text.split(","):
        name, colon, amount = item.partition(":")
        if not name or not colon:
            raise Invalid(f"{key}: expected a list such as VCPU:2,MEMORY_MB:1024, not '{text}'.")
        amounts[name] = positive_int(f"{key}: {name}", amount)
    return tuple(amounts.items())


def traits(query: Query, key: str) -> NameFilter:
    """Return the filter for a key such as `required`. Older versions read only its last value."""
    if not (texts := query.all(key)):
        return _NO_FILTER
    parts = []
    for text in texts if query.version >= versions.ANY_TRAITS else texts[-1:]:
        if text.startswith("in:"):
            query.require(versions.ANY_TRAITS, f"{key}: 'in:'")
        parts.append(terms.traits(key, text))
        if parts[-1].forbidden:
            query.require(versions.FORBIDDEN_TRAITS, f"{key}: '!'")
    return terms.all_of(parts)


def aggregates(query: Query, key: str) -> NameFilter:
    """Return the filter for a key such as `member_of`, all of whose values must hold."""
    if not (texts := query.all(key)):
        return _NO_FILTER
    if len(texts) > 1:
        query.require(versions.REPEATED_MEMBER_OF, f"{key}: repeating it")
    parts = []
    for text in texts:
        if text.startswith("!"):
            query.require(versions.FORBIDDEN_AGGREGATES, f"{key}: '!'")
        parts.append(terms.aggregates(key, text))
    return terms.all_of(parts)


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
    terms.check_limit(found, limits.max_group_terms)
    return found


def _preferred(query: Query, key: str) -> frozenset[str]:
    if not (texts := query.all(key)):
        return frozenset()
    listed = terms.trait_list(key, ",".join(texts))
    if listed.forbidden:
        raise Invalid(f"{key}: '!' cannot be used here.")
    return listed.names


def flag(key: str, text: str | None) -> bool:
    """Return `true` or `false` in any case as a bool. A key that is not given is false."""
    if (word := (text or "false").lower()) not in ("true", "false"):
        raise Invalid(f"{key}: must be true or false.")
    return word == "true"


def optional_flag(query: Query, key: str) -> bool | None:
    """Return a filter's `true` or `false` as a bool, or None if it is not given."""
    return None if (text := query.last(key)) is None else flag(key, text)
