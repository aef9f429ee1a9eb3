"""The options of placement.conf, derived from the fields of the settings."""

import dataclasses
import enum
from typing import Any

from oslo_config import cfg

from placement.conf.descriptions import HELP
from placement.model.settings import Settings

# Each dataclass in Settings is a section of the same name, and its plain fields are [api].
API_SECTION = "api"
_RENAMED_SECTIONS = {"database": "placement_database"}
_OPTION_TYPES = {str: cfg.StrOpt, bool: cfg.BoolOpt, tuple: cfg.ListOpt}
_SECRETS = {"connection", "connection_parameters"}
_NO_OPTIONS = {"origin"}
# PostgreSQL keeps these as milliseconds, in 32 bits.
_MOST = dict.fromkeys(("answer_timeout", "idle_transaction_timeout"), 2**31 // 1000)
_NEVER_NEGATIVE = {
    "pool_timeout",
    "answer_timeout",
    "idle_transaction_timeout",
    "retry_interval",
    "max_flips_per_hour",
    "history_length",
    "days",
    "max_tenant_requests",
}


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """Return every section with its options, in the form that oslo-config-generator takes."""
    return _sections(Settings, API_SECTION)


def read_settings(conf: cfg.ConfigOpts) -> Settings:
    settings: Settings = _read(conf, Settings, API_SECTION)
    return settings


def _sections(kind: Any, section: str) -> list[tuple[str, list[cfg.Opt]]]:
    """Return the options for the dataclass `kind`, and a section for each dataclass in it."""
    options: list[cfg.Opt] = []
    sections = [(section, options)]
    for field in _fields(kind):
        if dataclasses.is_dataclass(field.type):
            sections += _sections(field.type, _section_of(field))
        else:
            options.append(_option(section, field))
    return sections


def _read(conf: cfg.ConfigOpts, kind: Any, section: str) -> Any:
    """Return an instance of the dataclass `kind`, filled in from `conf`."""
    values = {}
    for field in _fields(kind):
        if dataclasses.is_dataclass(field.type):
            values[field.name] = _read(conf, field.type, _section_of(field))
        elif (value := conf[section][field.name]) is not None:  # a blank number keeps its default
            values[field.name] = _plain_type(field)(value)
    return kind(**values)


def _fields(kind: Any) -> list[dataclasses.Field[Any]]:
    return [each for each in dataclasses.fields(kind) if each.name not in _NO_OPTIONS]


def _section_of(field: dataclasses.Field[Any]) -> str:
    return _RENAMED_SECTIONS.get(field.name, field.name)


def _plain_type(field: dataclasses.Field[Any]) -> Any:
    """Return a field's type without its parameters: tuple for tuple[str, ...]."""
    return getattr(field.type, "__origin__", field.type)


def _option(section: str, field: dataclasses.Field[Any]) -> cfg.Opt:
    kind = _plain_type(field)
    default = kind() if field.default is dataclasses.MISSING else field.default
    details: dict[str, Any] = {
        # oslo-config-generator would print a tuple in Python's syntax.
        "default": list(default) if kind is tuple else default,
        "help": HELP.get(section, {}).get(field.name),
        "secret": field.name in _SECRETS,
    }
    if issubclass(kind, enum.StrEnum):
        details["default"] = str(default)
        return cfg.StrOpt(field.name, choices=[each.value for each in kind], **details)
    if kind is int:
        least = 1 if section == "limits" else 0 if field.name in _NEVER_NEGATIVE else -1
        return cfg.IntOpt(field.name, min=least, max=_MOST.get(field.name), **details)
    if kind is float:
        return cfg.FloatOpt(field.name, min=0, **details)
    option: cfg.Opt = _OPTION_TYPES[kind](field.name, **details)
    return option


NAMES = {section: {each.name for each in found} for section, found in list_opts()}
