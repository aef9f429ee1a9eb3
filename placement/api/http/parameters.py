"""Query parameters: which a route takes, from which version, and with which suffixes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from placement.api import versions
from placement.api.extensions import Extension
from placement.api.versions import Microversion
from placement.model.errors import Invalid

POSITIVE_NUMBER = re.compile(r"[1-9][0-9]*")
_SUFFIX = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass(frozen=True, slots=True)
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
        allowed: Sequence[Parameter],
        version: Microversion,
    ) -> None:
        self.version = version
        self._values = dict(given)
        self.suffixes: dict[str, None] = {}  # of groups, in the order of their first key
        for key, values in self._values.items():
            parameter = self._parameter_of(key, allowed)
            if parameter.suffixed:
                self.suffixes[key.removeprefix(parameter.name)] = None
            if any("\0" in value for value in values):
                raise Invalid(f"{key}: must not contain a NUL character.")
        for parameter in allowed:
            if parameter.required and parameter.name not in self._values:
                raise Invalid(f"{parameter.name}: this query parameter is required.")

    @classmethod
    def of_one_key(cls, key: str, values: list[str], version: Microversion) -> "Query":
        """Return a query with only this key, so that grammar.py can parse a body's values."""
        return cls([(key, values)], [Parameter(key, "", "")], version)

    def all(self, key: str) -> list[str]:
        return self._values.get(key, [])

    def last(self, key: str) -> str | None:
        return values[-1] if (values := self.all(key)) else None

    def require(self, since: Microversion, what: str) -> None:
        """Raise Invalid, naming `what`, if the request's microversion is before `since`."""
        if self.version < since:
            raise Invalid(f"{what} needs microversion {since.number} or later.")

    def _parameter_of(self, key: str, allowed: Sequence[Parameter]) -> Parameter:
        for parameter in allowed:
            if key == parameter.name or (parameter.suffixed and key.startswith(parameter.name)):
                self.require(parameter.since, f"{key}: this query parameter")
                if suffix := key.removeprefix(parameter.name):
                    self._check_suffix(key, suffix)
                return parameter
        names = ", ".join(each.name for each in allowed if self.version >= each.since)
        raise Invalid(f"{key}: unknown query parameter. This route takes {names}.")

    def _check_suffix(self, key: str, suffix: str) -> None:
        self.require(versions.NUMBERED_GROUPS, f"{key}: a suffix")
        if self.version < versions.NAMED_GROUPS and POSITIVE_NUMBER.fullmatch(suffix):
            return
        if not _SUFFIX.fullmatch(suffix):
            raise Invalid(f"{key}: a suffix is 1 to 64 letters, digits, dashes or underscores.")
        self.require(versions.NAMED_GROUPS, f"{key}: a suffix that is not a number")
