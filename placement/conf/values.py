"""Checking the values of a configuration, and saying in plain words what a bad one should be."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from oslo_config import cfg, types

from placement.conf import options
from placement.conf.origins import DEFAULT, Origins, naming
from placement.conf.syntax import Entry
from placement.model.errors import SetupError

_COMMENT = re.compile(r"\s[#;][^@]*$")  # before an @, it would be part of a password
_OF_A_PATH = re.compile(r"(file|dirs?|_append)$")  # other text of a library's may have a #
_QUOTABLE = re.compile(r"[^@\n]{0,80}")  # a URL or a second line may hold a password
_KINDS: dict[type, str] = {
    types.Boolean: "true or false",
    types.Dict: "as in a:1,b:2",
    types.URI: "a URL",
}
_CLASSES = re.compile(r"[A-Z0-9_]*"), "resource classes in capitals, with commas between them"
_PATTERNS = (
    re.compile(r"([A-Z0-9_*?]|\[[^\s\]]+\])*"),
    "patterns in capitals, such as CUSTOM_*_BUSY, with commas between them",
)
# What the text of an own option, or each item of its list, must match, and the same in words.
_FORMS = {
    "frozen_while_allocated": _CLASSES,
    "state_patterns": _PATTERNS,
    "exempt_patterns": _PATTERNS,
    "connection_parameters": (re.compile(r"([^&=]+=[^&]*)?(&([^&=]+=[^&]*)?)*"), "as in a=1&b=2"),
}


def refusal(*faults: str) -> SetupError:
    return SetupError(f"The configuration cannot be used. {' '.join(faults)}")


def registered(conf: cfg.ConfigOpts) -> list[tuple[str | None, cfg.Opt]]:
    """Return each option with its section, which is None for [DEFAULT]."""
    return [(group.name if group else None, info["opt"]) for info, group in conf._all_opt_infos()]


def check(conf: cfg.ConfigOpts) -> None:
    """Raise SetupError for the registered options that are set to what they cannot take."""
    origins, faults = Origins(conf), []
    for group, option in registered(conf):
        section = group or DEFAULT
        older = [(e.group or section, e.name or option.dest) for e in option.deprecated_opts]
        entry = origins.find(section, option.dest, older)
        if entry and (fault := _fault(conf, section, option, entry)):
            faults.append(f"{naming(entry)} {fault}")
    if faults:
        raise refusal(*faults) from None  # oslo.config's error may quote a password


@contextmanager
def checked(conf: cfg.ConfigOpts) -> Iterator[None]:
    """Check the options that libraries register in the block, and report them as `check` does.

    oslo.config checks a value only when it is read, which may be in the middle of a request.
    """
    try:
        yield
    except (cfg.Error, RecursionError) as error:
        check(conf)
        raise refusal(f"{', '.join(Origins(conf).files)}: {error}") from error
    check(conf)


def _fault(conf: cfg.ConfigOpts, section: str, option: cfg.Opt, entry: Entry) -> str | None:
    """Return what is wrong with an option's value, as the rest of a sentence, or None."""
    is_own = option.dest in options.NAMES.get(section, ())
    try:
        value = (conf if section == DEFAULT else conf[section])[option.dest]
        wanted = _unmet_form(option, value) if is_own else None
    except (
        cfg.NoSuchOptError,
        cfg.NoSuchGroupError,
        cfg.TemplateSubstitutionError,
        RecursionError,
    ):
        return "has a $ that names no other option. Write $$ for a dollar sign."
    except ValueError:
        wanted = _in_words(option.type)
    is_plain = is_own or _OF_A_PATH.search(option.dest)
    if (wanted or is_plain) and _COMMENT.search(entry.value):
        return "has a comment after its value. Give the comment a line of its own."
    if is_plain and "\n" in entry.value and not isinstance(option.type, types.List):
        return "goes on in the next line, which is indented. Write it on one line."
    if not wanted:
        return None
    is_shown = not option.secret and _QUOTABLE.fullmatch(entry.value)
    return f"is {entry.value!r}, but must be {wanted}." if is_shown else f"must be {wanted}."


def _unmet_form(option: cfg.Opt, value: Any) -> str | None:
    """Return what an own option's value should be, if its type lets through what cannot work."""
    if isinstance(value, float) and math.isnan(value):
        return _in_words(option.type)
    if option.dest in _FORMS:
        form, words = _FORMS[option.dest]
        if not all(map(form.fullmatch, value if isinstance(value, list) else [value])):
            return words
    return None


def _in_words(kind: Any) -> str:
    """Return the values that a type of oslo.config takes."""
    if choices := [str(each) for each in getattr(kind, "choices", None) or () if each is not None]:
        return f"one of {', '.join(choices)}"
    if isinstance(kind, types.Number):
        noun = "a whole number" if isinstance(kind, types.Integer) else "a number"
        bounds = {"at least": kind.min, "at most": kind.max}
        limits = " and ".join(f"{words} {n}" for words, n in bounds.items() if n is not None)
        return f"{noun} of {limits}" if limits else noun
    if isinstance(kind, types.List):
        return f"a list with commas, of which each item is {_in_words(kind.item_type)}"
    return _KINDS.get(type(kind), "of the form that its library documents")
