"""The commands take what people type, suggest names, and destroy nothing by a prefix."""

import argparse
import shlex

import pytest

from placement.cli import suggestions, times, typed


@pytest.fixture
def hosts(api, client):
    for name in ("compute-1", "storage-1"):
        api.provider(name, traits=["HW_CPU_X86_AVX2"], VCPU=8, MEMORY_MB=16384, DISK_GB=2048)
    client.set_pool("pinned", {"hosts": "compute-1"})


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("vcpu=2, memory_mb=8G,", [("VCPU", 2), ("MEMORY_MB", 8192)]),
        ("MEMORY_MB=8Gi,MEMORY_MB:1.5gb", [("MEMORY_MB", 8192), ("MEMORY_MB", 1536)]),
        ("DISK_GB=2T,DISK_GB=2048 MiB", [("DISK_GB", 2048), ("DISK_GB", 2)]),
    ],
)
def test_resources(text, pairs):
    assert typed.resources(text) == pairs


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("VCPU=2G", "has a unit, which only MEMORY_MB"),
        ("DISK_GB=100M", "not a whole number of GiB"),
        ("VCPU=1.5", "not a whole number$"),
        ("MEMORY_MB=8X", "not a class and a whole amount"),
        ("MEMORY_MB=0G", "above 0"),
        ("", "not a class"),
    ],
)
def test_a_bad_amount_is_refused_with_its_cause(text, cause):
    with pytest.raises(argparse.ArgumentTypeError, match=cause):
        typed.resources(text)


def test_durations_are_whole_seconds_within_bounds():
    seconds = times.whole_seconds(1, 7200)

    assert [seconds(text) for text in ("90", "1h30m", "1.1h")] == [90, 5400, 3960]
    for text in ("0", "0.5s", "3h", "soon", "9" * 400):
        with pytest.raises(argparse.ArgumentTypeError):
            seconds(text)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "run --resources vcpu=1, disk_gb=1T -- a, b",
            {"resources": [("VCPU", 1), ("DISK_GB", 1024)]},
        ),
        ("run --resources VCPU=1 --ttl 2m -- a, b", {"ttl": 120, "command": ["--", "a,", "b"]}),
        ("run --resources VCPU=1 --required 'in:a, b' -- c", {"required": ["in:A,B"]}),
        ("explain --hosts=a, b, c --timeout 1m", {"hosts": ["a,b,c"], "timeout": 60}),
        ("candidates resources=VCPU:1, DISK_GB:1", {"query": "resources=VCPU:1,DISK_GB:1"}),
        ("pool set p --hosts a, b", {"name": "p", "hosts": "a,b"}),
        ("pool set --hosts a, p", {"name": "p", "hosts": "a,"}),
        ("host disable --reason broken, a", {"reason": "broken,", "hosts": ["a"]}),
        ("trait set a, b,c", {"traits": ["A", "B", "C"]}),
        ("consumer list --older-than 1d --type job", {"older_than": 86400, "type": "JOB"}),
    ],
)
def test_a_command_line_is_read_as_it_was_meant(app, line, expected):
    command, name, words = app.command_manager.find_command(shlex.split(line))

    arguments = vars(command(app, None).get_parser(name).parse_args(words))

    assert {key: arguments[key] for key in expected} == expected


def test_lower_case_and_units_reach_the_service_in_its_own_form(hosts, run, data):
    run("class set custom_seat")
    run("trait set custom_gold --provider compute-1")
    run("inventory set compute-1 memory_mb --total 32G --reserved 512M")
    run("quota set lab memory_mb=1T, vcpu=4 custom_seat=1")
    run("quota delete lab vcpu, custom_seat")
    (placed,) = data(
        "schedule --resources vcpu=1, memory_mb=8Gi --required in:custom_gold, hw_numa_root "
        "--root-required hw_cpu_x86_avx2 --unsplit vcpu --type job --claim --ttl 1h"
    )
    query = "resources=vcpu:1, memory_mb:20G&required=custom_gold, !hw_numa_root"

    assert placed["allocations"] == {"compute-1": {"VCPU": 1, "MEMORY_MB": 8192}}
    assert data("consumer show", placed["consumer"])["ttl"] == 3600
    assert data("inventory show compute-1 memory_mb")["capacity"] == 32256
    assert [each["hosts"] for each in data("candidates", query)] == [["compute-1"]]
    assert run("quota show lab -f value -c resource_class -c limit") == "MEMORY_MB 1048576\n"
    assert (
        data("class show vcpu")["used"] == data("usage --class vcpu --pool pinned")[0]["used"] == 1
    )
    assert data("trait show custom_gold")["providers"] == ["compute-1"]


NEAR_MISSES = {
    "schedule --resources MEMORY=1": "MEMORY_MB",
    "candidates resources=VCPU:1&required=avx2": "HW_CPU_X86_AVX2",
    "class show disk": "DISK_GB",
    "inventory show compute-1 VCUP": "VCPU",
    "inventory set compute-1 disk_bg --total 1": "DISK_GB",
    "trait show hw_cpu_x86_avx22": "HW_CPU_X86_AVX2",
    "tree comptue-1": "compute-1",
    "host disable compute-1 storge-1": "storage-1",
    "run --resources VCPU=1 --hostname compute-1.example.org -- true": "compute-1",
    "schedule --resources VCPU=1 --hosts Compute-1": "compute-1",
    "history --host comptue-1": "compute-1",
    "reservation list --host comptue-1": "compute-1",
    "schedule --resources VCPU=1 --pool pined": "pinned",
    "schedule --resources VCPU=1 --member-of pined": "pinned",
    "host list --pool pined": "pinned",
    "pool delete pined": "pinned",
    "pool set pined --add-hosts a": "pinned",
    "pool set pinned --remove-hosts compute1": "compute-1",
    "host retier compute-1": "`host retire`",
    "hots list": "`host list`",
    "shedule --resources VCPU=1": "`schedule`",
}


def test_a_near_miss_suggests_the_name(hosts, attempt):
    for line, meant in NEAR_MISSES.items():
        assert f" Did you mean {meant}?\n" in attempt(line).err, line


def test_equally_close_names_are_all_suggested_and_distant_ones_are_not():
    assert (
        suggestions.did_you_mean(["GPU"], ["VGPU", "PGPU", "PCPU"]) == " Did you mean PGPU or VGPU?"
    )
    assert suggestions.did_you_mean(["nobody"], ["compute-1"]) == ""


def test_a_command_that_destroys_needs_its_full_name(hosts, app, attempt, gateway):
    harmful = [
        name.split()
        for name, _ in app.command_manager
        if name.endswith(("delete", "retire", "release", "cancel"))
    ]

    for subject, verb in harmful:
        for typed_name in (f"{subject} {verb[:3]}", f"{subject[:-1]} {verb}"):
            result = attempt(typed_name, *["compute-1", "VCPU"] * (subject != "topology"))
            assert result.status == 2, typed_name
            assert result.err.endswith(f"needs its full name: {subject} {verb}\n")
    assert len(harmful) == 12
    assert [each.method for each in gateway.requests] == ["PUT"]  # the fixture's


def test_a_harmless_prefix_works(hosts, run):
    run("ho d compute-1")

    assert run("prov l compute-1 -f value -c state") == "disabled\n"


def test_an_empty_list_does_not_mean_all(attempt):
    assert attempt("quota delete lab ,").status == 2
