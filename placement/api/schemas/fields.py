"""The marshmallow fields that request bodies are made of. None coerces a JSON type."""

import copy
import enum
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from marshmallow import ValidationError, fields, validate

from placement.api.versions import Microversion
from placement.model import clock, names
from placement.model.fleet.providers import MAX_AMOUNT

F = TypeVar("F", bound=fields.Field[Any])


def since(version: Microversion, field: F) -> F:
    """Return `field`, marked as absent from microversions before `version`."""
    field.metadata = {**field.metadata, "since": version}
    return field


def one_of(kind: type[enum.StrEnum]) -> fields.String:
    return fields.String(validate=validate.OneOf([each.value for each in kind]))


class WholeNumber(fields.Integer):
    """An integer as JSON has it: 8 or 8.0, but not "8", 8.5 or true."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> int:
        if type(value) is int or (type(value) is float and value.is_integer()):
            return int(value)
        raise ValidationError("Must be a whole number.")


class Amount(WholeNumber):
    def __init__(self, least: int = 1, most: int = MAX_AMOUNT, **options: Any) -> None:
        super().__init__(validate=validate.Range(least, most), **options)


class RealNumber(fields.Float):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> float:
        if type(value) in (int, float):
            return float(value)
        raise ValidationError("Must be a number.")


class Flag(fields.Boolean):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> bool:
        if type(value) is bool:
            return value
        raise ValidationError("Must be true or false.")


class Text(fields.String):
    """A string of bounded length, without NUL characters."""

    def __init__(self, least: int = 1, most: int = names.MAX_NAME_LENGTH, **options: Any) -> None:
        super().__init__(validate=validate.Length(least, most), **options)

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        text = super()._deserialize(value, attr, data, **kwargs)
        if "\0" in text:
            raise ValidationError("Must not contain a NUL character.")
        return text


class HostList(Text):
    def __init__(self, **options: Any) -> None:
        super().__init__(most=4 * 2**20, **options)


class Patterned(fields.String):
    """A string that matches `pattern`. `expected` says so in words, for the error."""

    def __init__(self, pattern: re.Pattern[str], expected: str, **options: Any) -> None:
        super().__init__(**options)
        self.pattern, self._expected = pattern, expected

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        text = super()._deserialize(value, attr, data, **kwargs)
        if not self.pattern.fullmatch(text):
            raise ValidationError(f"Must be {self._expected}.")
        return text


_SYMBOLS = f"capitals, digits and underscores, {names.MAX_NAME_LENGTH} at most"


class Symbol(Patterned):
    """The name of a class, a trait or a consumer type, such as MEMORY_MB."""

    def __init__(self, **options: Any) -> None:
        super().__init__(names.SYMBOL, _SYMBOLS, **options)


class CustomSymbol(Patterned):
    def __init__(self, **options: Any) -> None:
        expected = f"{names.CUSTOM_PREFIX} followed by {_SYMBOLS} in all"
        super().__init__(names.CUSTOM_SYMBOL, expected, **options)


class Uuid(fields.String):
    """A uuid in any accepted spelling, loaded in its canonical one."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        canonical = names.canonical_uuid(super()._deserialize(value, attr, data, **kwargs))
        if canonical is None:
            raise ValidationError("Must be a uuid.")
        return canonical


class Moment(fields.Field[int]):
    """A time in ISO 8601 that has a zone, loaded as milliseconds since 1970."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> int:
        try:
            moment = datetime.fromisoformat(value.strip().upper())
            if moment.tzinfo:
                return clock.to_ms(moment.astimezone(UTC).replace(tzinfo=None))
        except (AttributeError, ValueError, OverflowError):
            raise ValidationError("Must be a time such as 2027-01-05T09:00:00Z.") from None
        raise ValidationError("Has no time zone. End it with Z, or an offset such as +01:00.")


class ListOf(fields.Field[list[Any]]):
    """A list. It stops at the first bad item, so a huge bad body is refused quickly."""

    def __init__(
        self, inner: fields.Field[Any], *, least: int = 0, unique: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.inner, self.least, self.unique = inner, least, unique

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list):
            raise ValidationError("Must be a list.")
        _require_non_empty(value, self.least)
        items = [_load(self.inner, item, index) for index, item in enumerate(value)]
        if self.unique and len(set(items)) < len(items):
            raise ValidationError("Must not name anything twice.")
        return items


class Names(ListOf):
    """A list of providers' names. It may have thousands, so a good one is checked as a whole."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Text(1, names.MAX_PROVIDER_NAME_LENGTH), least=1, **options)

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list[Any]:
        if isinstance(value, list) and set(map(type, value)) == {str} and all(value):
            longest = max(map(len, value))
            if longest <= names.MAX_PROVIDER_NAME_LENGTH and "\0" not in "".join(value):
                return value
        return super()._deserialize(value, attr, data, **kwargs)


class MapOf(fields.Field[dict[str, Any]]):
    """An object used as a map. Two spellings of one key are an error, not a silent loss."""

    def __init__(
        self, key: fields.Field[str], inner: fields.Field[Any], *, least: int = 0, **options: Any
    ) -> None:
        super().__init__(**options)
        self.key, self.inner, self.least = key, inner, least

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise ValidationError("Must be an object.")
        _require_non_empty(value, self.least)
        loaded = {}
        for spelling, item in value.items():
            key = _load(self.key, spelling, spelling)
            if key in loaded:
                raise ValidationError({spelling: ["Is given twice, in two spellings."]})
            loaded[key] = _load(self.inner, item, spelling)
        return loaded


def with_inner(container: ListOf | MapOf, inner: fields.Field[Any]) -> ListOf | MapOf:
    """Return a copy of `container` whose items are validated by `inner`."""
    changed = copy.copy(container)
    changed.inner = inner
    return changed


def _require_non_empty(value: Mapping[str, Any] | list[Any], least: int) -> None:
    if len(value) < least:
        raise ValidationError("It should be non-empty.")  # Nova's tests match these words


def _load(field: fields.Field[Any], value: Any, path: str | int) -> Any:
    """Return `value` as `field` loads it. Its errors are filed under the key `path`."""
    try:
        return field.deserialize(value)
    except ValidationError as error:
        raise ValidationError({path: error.messages}) from None
