"""Query parameters: which a route takes, from which version, and with which suffixes."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from placement.api import versions
from placement.api.extensions import Extension
from placement.api.versions import Microversion
from placement.model.errors import Invalid

POSITIVE_NUMBER = re.compile(r"[1-9][0-9]*")
_SUFFIX = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_FEW_KEYS = 64


@dataclass(frozen=True, slots=True, eq=False)
class Parameter:
    """A query key that a route takes. Validation and the API reference both read it."""

    name: str
    description: str
    example: str
    since: Microversion = versions.FIRST
    suffixed: bool = False  # the key may end in a group's suffix, as in resources_gpu
    required: bool = False
    extension: Extension | None = None


class Query:
    """A query string whose keys have been checked against a route's parameters."""

    def __init__(
        self,
        given: Iterable[tuple[str, list[str]]],
        allowed: tuple[Parameter, ...],
        version: Microversion,
    ) -> None:
        self.version = version
        self._values = dict(given)
        check = _suffixes_of_few if len(self._values) <= _FEW_KEYS else _suffixes_of
        # Of groups, in the order of their first key.
        self.suffixes = check(tuple(self._values), allowed, version)
        for key, values in self._values.items():
            if "\0" in "".join(values):
                raise Invalid(f"{key}: must not contain a NUL character.")

    def all(self, key: str) -> list[str]:
        return self._values.get(key, [])

    def last(self, key: str) -> str | None:
        return values[-1] if (values := self.all(key)) else None

    def require(self, since: Microversion, what: str) -> None:
        """Raise Invalid, naming `what`, if the request's microversion is before `since`."""
        _require(self.version, since, what)


def _suffixes_of(
    keys: tuple[str, ...], allowed: tuple[Parameter, ...], version: Microversion
) -> tuple[str, ...]:
    """Return the distinct suffixes of the keys, or raise Invalid unless the route takes them."""
    parameters = [_parameter_of(key, allowed, version) for key in keys]
    for parameter in allowed:
        if parameter.required and parameter.name not in keys:
            raise Invalid(f"{parameter.name}: this query parameter is required.")
    pairs = zip(keys, parameters, strict=True)
    return tuple({key.removeprefix(each.name): None for key, each in pairs if each.suffixed})


# A client sends the same keys again and again, with other values.
_suffixes_of_few = functools.lru_cache(maxsize=256)(_suffixes_of)


def _parameter_of(key: str, allowed: Sequence[Parameter], version: Microversion) -> Parameter:
    for parameter in allowed:
        if key == parameter.name or (parameter.suffixed and key.startswith(parameter.name)):
            _require(version, parameter.since, f"{key}: this query parameter")
            if suffix := key.removeprefix(parameter.name):
                _check_suffix(key, suffix, version)
            return parameter
    names = ", ".join(each.name for each in allowed if version >= each.since)
    raise Invalid(f"{key}: unknown query parameter. This route takes {names}.")


def _check_suffix(key: str, suffix: str, version: Microversion) -> None:
    _require(version, versions.NUMBERED_GROUPS, f"{key}: a suffix")
    if version < versions.NAMED_GROUPS and POSITIVE_NUMBER.fullmatch(suffix):
        return
    if not _SUFFIX.fullmatch(suffix):
        raise Invalid(f"{key}: a suffix is 1 to 64 letters, digits, dashes or underscores.")
    _require(version, versions.NAMED_GROUPS, f"{key}: a suffix that is not a number")


def _require(version: Microversion, since: Microversion, what: str) -> None:
    if version < since:
        raise Invalid(f"{what} needs microversion {since.number} or later.")


DOMAIN = Parameter("domain", "Only the hosts that this domain, of any level, now has.", "b1/r1")
