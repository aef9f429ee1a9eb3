"""What the options of `consumer resize` and `consumer move` make of a consumer's groups."""

import argparse
import shlex

import pytest

from placement.cli import schedule_options
from placement.cli.moves import sizes
from placement.model.errors import Invalid

VM = {"resources": {"PCPU": 2, "PGPU": 1}, "required": ["A"], "same_parent": ["PCPU", "PGPU"]}
DB = {"resources": {"VCPU": 1}}
CASES = {
    "the only group keeps its name and all that is not mentioned": (
        {"vm": VM}, "--resources PCPU=4", {"vm": VM | {"resources": {"PCPU": 4, "PGPU": 1}}}),
    "0 drops a class, and the rule that needs it": (
        {"vm": VM}, "--resources PGPU=0", {"vm": {"resources": {"PCPU": 2}, "required": ["A"]}}),
    "a list is replaced": ({"vm": VM}, "--required b", {"vm": VM | {"required": ["B"]}}),
    "an empty list is dropped": ({"db": DB | {"required": ["A"]}}, "--required ''", {"db": DB}),
    "other groups are kept": (
        {"vm": VM, "db": DB}, "--group db --resources VCPU=2",
        {"vm": VM, "db": {"resources": {"VCPU": 2}}}),
    "a group goes with its last class": (
        {"vm": VM, "db": DB}, "--group db --resources VCPU=0", {"vm": VM}),
    "without a request, all that it holds is one group": (
        None, "--resources DISK_GB=5", {"app": {"resources": {"VCPU": 3, "DISK_GB": 5}}}),
}  # fmt: skip
REFUSED = {
    "several groups. Give --group first: db, vm": ({"vm": VM, "db": DB}, "--resources VCPU=2"),
    "no group bd": ({"db": DB}, "--group bd --required A"),
    "Nothing would be left": ({"db": DB}, "--resources VCPU=0"),
}


def changed(groups, options, warnings):
    parser = argparse.ArgumentParser()
    schedule_options.add_groups(parser, least=0)
    held = groups or {"a": {"resources": {"VCPU": 1}}, "b": {"resources": {"VCPU": 2}}}
    consumer = {"request": groups and {"groups": groups}, "allocations": held}
    return sizes.changed(consumer, parser.parse_args(shlex.split(options)).parts, warnings.append)


@pytest.mark.parametrize(("groups", "options", "expected"), CASES.values(), ids=list(CASES))
def test_the_new_size(groups, options, expected):
    warnings = []

    assert (changed(groups, options, warnings), warnings) == (expected, [])


@pytest.mark.parametrize("cause", REFUSED)
def test_a_size_that_makes_no_sense_is_refused(cause):
    with pytest.raises(Invalid, match=cause):
        changed(*REFUSED[cause], [])


def test_what_may_be_a_typo_gets_a_warning():
    warnings = []

    changed({"db": DB}, "--resources PCPU=0 --group bd --resources VCPU=2", warnings)

    assert warnings == ["Group db has no PCPU to drop.", "Group bd is new, beside db."]
