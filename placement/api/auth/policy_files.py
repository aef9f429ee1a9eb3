"""Checking policy files at start-up. oslo.policy names no file or line, and takes much amiss."""

import codecs
import graphlib
import itertools
import locale
import logging
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml
from oslo_config import cfg
from oslo_policy import policy

from placement.conf.origins import Origins
from placement.model import text_files
from placement.model.errors import SetupError

_SECTION = "oslo_policy"
_EXAMPLE = 'as in "admin_api": "role:admin"'
_NOBODY_OR_ALL = 'Write "!" for nobody, or "@" for everyone.'
_PARSER_LOG = logging.getLogger("oslo_policy._parser")


class _Rule(NamedTuple):
    place: str
    check: str


def enforcer(conf: cfg.ConfigOpts) -> policy.Enforcer:
    """Return an enforcer that skips blank paths, which would name the configuration's folder."""
    made = policy.Enforcer(conf)
    made.policy_file = made.policy_file or os.devnull
    conf.set_override("policy_dirs", list(filter(None, conf[_SECTION].policy_dirs)), _SECTION)
    return made


def check(conf: cfg.ConfigOpts, defaults: Mapping[str, str]) -> list[str]:
    """Return warnings about the policy files, or raise SetupError for one that cannot be used."""
    rules = {name: rule for path in _paths(conf) for name, rule in _rules_in(path)}
    checks = {**defaults, **{name: rule.check for name, rule in rules.items()}}
    uses = {name: re.findall(r"\brule:([^\s()]+)", each) for name, each in checks.items()}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        name = next(each for each in error.args[1] if each in rules)
        raise SetupError(f"{rules[name].place}: the rule {name} depends on itself.") from None
    warnings = [
        f"{rule.place}: there is no rule {used}."
        for name, rule in rules.items()
        for used in uses[name]
        if used not in checks
    ]
    known = {*defaults, *itertools.chain.from_iterable(uses.values())}
    warnings += (
        f"{rule.place}: no route has the rule {name}."
        for name, rule in rules.items()
        if name.startswith("placement:") and name not in known
    )
    return [*_absent_file(conf), *warnings]


def _absent_file(conf: cfg.ConfigOpts) -> Iterator[str]:
    """Yield a warning if the configuration names a policy file that does not exist.

    It is no error, since some deployment tools always name the file and write it only on request.
    """
    name, origins = conf[_SECTION].policy_file, Origins(conf)
    if name and origins.find(_SECTION, "policy_file") and not conf.find_file(name):
        named = origins.naming(_SECTION, "policy_file")
        yield f"{named} names {name}, which does not exist. The default rules apply."


def _paths(conf: cfg.ConfigOpts) -> Iterator[str]:
    """Yield the files that oslo.policy reads, in its order."""
    if (name := conf[_SECTION].policy_file) and (path := conf.find_file(name)):
        yield path
    for folder in filter(None, map(conf.find_file, conf[_SECTION].policy_dirs)):
        try:
            paths = [os.path.join(folder, e) for e in sorted(os.listdir(folder)) if e[0] != "."]
        except OSError as error:
            named = Origins(conf).naming(_SECTION, "policy_dirs")
            raise SetupError(f"{named}: cannot read {folder}: {error.strerror}.") from error
        yield from (each for each in paths if not os.path.isdir(each))


def _rules_in(path: str) -> Iterator[tuple[str, _Rule]]:
    text = text_files.read_text(path, "policy file", "utf-8")
    if not text.isascii() and codecs.lookup(locale.getpreferredencoding()).name == "ascii":
        raise SetupError(f"{path} is not ASCII, so it needs a locale such as LC_ALL=C.UTF-8.")
    try:
        root, values = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        # An open quote or a name without its colon is at fault where it begins.
        is_open = re.search("quoted|simple key", getattr(error, "context", None) or "")
        mark = getattr(error, "context_mark" if is_open else "problem_mark", None)
        place = text_files.at(path, mark.line + 1) if mark else path
        raise SetupError(f"{place}: this is not YAML. Quote each rule, {_EXAMPLE}.") from error
    if not (root and values):
        return
    if not isinstance(values, dict):
        raise SetupError(f"{path}: each line must have a name and a rule, {_EXAMPLE}.")
    lines = {key.value: key.start_mark.line + 1 for key, _ in root.value}
    for name, value in values.items():
        place = text_files.at(path, lines[name]) if name in lines else path
        if value is None:  # which would allow everyone. So does a ! without quotes.
            raise SetupError(f"{place}: the rule {name} is blank. {_NOBODY_OR_ALL}")
        if not isinstance(value, str | list) or (parsed := _parsed(value)) is None:
            raise SetupError(
                f"{place}: the rule {name} cannot be understood. It should look like "
                '"role:admin or (role:reader and project_id:%(project_id)s)".'
            )
        yield name, _Rule(place, parsed)


def _parsed(rule: Any) -> str | None:
    """Return a rule as oslo.policy understands it, or None if it does not.

    Its parser tells that only to its log, with a traceback.
    """
    complaints: list[logging.LogRecord] = []

    def withhold(record: logging.LogRecord) -> bool:
        complaints.append(record)
        return False

    _PARSER_LOG.addFilter(withhold)
    try:
        parsed = policy.Rules.from_dict({"": rule})[""]
    except (TypeError, ValueError):
        return None
    finally:
        _PARSER_LOG.removeFilter(withhold)
    return None if complaints or isinstance(parsed, str) else str(parsed)
