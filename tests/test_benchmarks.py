"""Every suite at a tiny scale, on SQLite. Counts are checked, and never times."""

import contextlib
import dataclasses
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import report, snapshots, traces
from benchmarks.__main__ import main
from benchmarks.client import BenchmarkError
from benchmarks.installations import Installation, Server
from benchmarks.lab import Lab
from benchmarks.shapes import Vm
from benchmarks.suites import SUITES, growth, plans, snapshot, strategies
from placement.db.connection.database import Database
from tests.support.calls import apps
from tests.support.processes import servers

PAGE = Path(__file__).parents[1] / "docs" / report.PAGE


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a suite on threads of this process, since each gunicorn would take a second."""

    @contextlib.contextmanager
    def serve(_installation, database_url, _workers, config="", threads=0):
        settings = apps.settings_for(database_url)
        if "token" in config:
            settings = dataclasses.replace(settings, auth_strategy="token")
        with (
            contextlib.closing(Database(settings.database)) as database,
            servers.threaded_server(apps.build_app(settings, database)) as url,
        ):
            yield Server(url, os.getpid())

    monkeypatch.setattr(Installation, "serve", serve)
    monkeypatch.setattr(Server, "worker_peak_mib", lambda _: 0)

    def run_suite(name, scale, *columns, **options):
        rows = list(SUITES[name](Lab("sqlite", scale, runs=1, docs=tmp_path, **options)))
        return [tuple(row[column] for column in columns) for row in rows]

    return run_suite


def tables(page):
    """The cells of each marked table, whose first row has the headings."""
    marked = re.findall(r"^<!-- (\S+) -->\n((?:\|.*\n)*)", page.read_text(), re.MULTILINE)
    return {
        name: [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[:1] + lines[2:]]
        for name, table in marked
        for lines in [table.splitlines()]
    }


def points_of_each_line(chart):
    lines = ElementTree.parse(chart).findall("{*}polyline")
    return [len(line.get("points").split()) for line in lines]


def test_the_docs_have_a_table_for_each_suite():
    assert sorted(tables(PAGE)) == sorted(["machine", *SUITES])


def test_candidates(run):
    assert run("candidates", 0.001, "Workload", "Hosts", "Candidates") == [
        ("perfload", 4, 8),
        ("nova", 5, 2),
        ("one-host", 5, 1),
        ("claim", 5, 2),
        ("numa", 4, 3),
        ("numa-first", 4, 3),
        ("wide", 4, 1000),
        ("wide-none", 4, 0),
    ]


def test_domains(run):
    assert run("domains", 0.001, "ms on 50 hosts")[4] == ("The same within a block",)


def test_reservations(run):
    calls = run("reservations", 0.004, "Call, among 40 reservations")

    assert calls[-2] == ("A refusal, with its earliest start",)


def test_growth_draws_a_line_for_each_workload(run, monkeypatch, tmp_path):
    monkeypatch.setattr(growth, "FACTORS", (1, 2))

    assert run("growth", 0.002, "From hosts", "To hosts") == [(10, 20), (4, 8), (4, 8)]
    assert points_of_each_line(tmp_path / "growth.svg") == [2, 2, 2]
    texts = ElementTree.parse(tmp_path / "growth.svg").findall("{*}text")
    assert {"nova", "numa", "numa-first"} < {text.text for text in texts}


def test_hard(run):
    assert run("hard", 0.004, "Hosts", "Candidates") == [(200, 2), (200, 3), (200, 0)]


def test_schedule(run):
    rows = run("schedule", 0.002, "Call", "ms on 4 hosts", "ms on 40 hosts")

    assert [row[0] for row in rows[:2]] == ["Schedule and claim", "A gang of 1"]


def test_rate(run):
    assert run("rate", 0.008, "Claims a second") == [("`spread`",), ("`pack`",), ("`tight`",)]


def test_level(run):
    rows = run("level", 0.001, "Call", "ms on 4 hosts", "ms on 100 hosts")

    assert [row[0] for row in rows] == [row[0] for row in tables(PAGE)["level"][1:]]


def test_refusals_draws_a_line_for_each_strategy(run, monkeypatch, tmp_path):
    monkeypatch.setattr(strategies, "LOADS", (0.1, 2))
    monkeypatch.setattr(strategies, "_VMS_PER_HOST", 8)

    assert run("refusals", 0.01, "10%") == [(0,)] * 3
    assert points_of_each_line(tmp_path / "strategies.svg") == [2, 2, 2]


def test_tight(run):
    assert run("tight", 0.0004, "GPU hosts") == [(4,), (8,)]


def test_preemption(run):
    assert run("preemption", 0.001, "ms on 50 hosts")[4] == ("Preempt for a gang of 2",)


@pytest.mark.usefixtures("run")
def test_plans(monkeypatch):
    monkeypatch.setattr(plans, "_HOSTS", 4)
    monkeypatch.setattr(plans, "_MANY_HOSTS", 40)
    monkeypatch.setattr(plans, "_LONG", (1, 2))

    rows = plans.run(Lab("sqlite", runs=1))

    assert [(row["Call"], row["40 NUMA hosts"].partition(" ms ")[2]) for row in rows[:2]] == [
        ("Room for one", "for 1"),
        ("Drain one host", "for 13"),
    ]


def write_snapshot(folder, vms, cpus=44):
    """Three hosts, in two clusters. A VM is its host, its nodes and its CPUs on each."""
    node = {"total_cpu": cpus, "memory_huge_total_mb": 184_388.0}
    hosts = [{"node_id": name, "numa": [node, node]} for name in "abc"]
    instances = [
        {
            "instance_id": f"vm{number}",
            "host_id": host,
            "numa": [{"node": at, "cpu": size, "mem_mb": 1024.0} for at in nodes],
        }
        for number, (host, nodes, size) in enumerate(vms)
    ]
    clusters = [
        {"host_info": hosts[:1], "vm_instance": instances},
        {"host_info": hosts[1:], "vm_instance": []},
    ]
    (path := folder / "vms.json").write_text(json.dumps({"cluster_list": clusters}))
    return path


def test_snapshot(run, tmp_path):
    vms = [("a", (0, 1), 28), ("a", (1,), 2), ("c", (0, 1), 40)]
    read = snapshots.read(write_snapshot(tmp_path, vms))

    assert run("snapshot", 1, "Free places afterwards", snapshot=read) == [(6,)] * 4
    assert points_of_each_line(tmp_path / "moves.svg") == [5]


@pytest.mark.parametrize(
    ("sizes", "by_moves"),
    [
        ([[32, 8, 4]], [0, 0, 0, 0]),  # the 32 takes as many places as it frees
        ([[24, 8, 8]], [0, 0, 1, 1]),
        ([[24, 8, 8], [28, 4]], [0, 1, 1, 2]),
    ],
)
def test_the_upper_bound_of_free_places(sizes, by_moves):
    hosts = [[Vm((0,), cpus, 1) for cpus in each] for each in sizes]
    idle = 2 * len(hosts)  # the places of each second node

    assert [snapshot.most_places(hosts, moves) - idle for moves in range(4)] == by_moves


@pytest.mark.parametrize(
    ("vms", "cpus", "cause"),
    [
        ([], 48, "a does not have two NUMA nodes of"),
        ([("d", (0,), 4)], 44, "it has no 'd'"),
        ([("a", (2,), 4)], 44, "vm0 is neither on node 0 or 1"),
    ],
)
def test_a_bad_snapshot_is_named(tmp_path, vms, cpus, cause):
    with pytest.raises(BenchmarkError, match=cause):
        snapshots.read(write_snapshot(tmp_path, vms, cpus))


def write_trace(folder, default, of_models="pod,1000,0,1,500,T4|T4"):
    hosts = "sn,cpu_milli,memory_mib,gpu,model\na,64000,4096,2,T4\nb,64000,4096,3,A10\n"
    (folder / "openb_node_list_gpu_node.csv").write_text(hosts)
    for variant, task in zip(traces.VARIANTS, (default, of_models), strict=True):
        heading = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"
        (folder / f"openb_pod_list_{variant}.csv").write_text(f"{heading}\n{task}\n")
    return folder


def test_a_trace_keeps_a_share_on_one_gpu_of_its_models(run, tmp_path):
    trace = traces.read(write_trace(tmp_path, "pod,1000,64,1,600,"))

    assert run("trace", 1, "Tasks", "Placed", "GPUs allocated", trace=trace) == [
        (11, 5, "60.0%"),
        (13, 4, "40.0%"),
    ]


@pytest.mark.parametrize(
    ("task", "cause"),
    [("", "has no rows"), ("pod,many,1,1,1,", "'many'"), ("pod,1,1,0,0,", "wants a GPU")],
)
def test_a_bad_trace_is_named(tmp_path, task, cause):
    with pytest.raises(BenchmarkError, match=cause):
        traces.read(write_trace(tmp_path, task))


def test_verdicts(run):
    rows = run("verdicts", 0.002, "Pod", "ms for 2 hosts", "ms for 10 hosts")

    assert rows[0][0] == "Two containers with CPUs"


def test_history(run):
    assert run("history", 0.0001, "Call, on 500 claims")[-1] == ("A page of claims",)


def test_claims(run):
    assert run("claims", 0.001, "Claims", "Refused") == [(80, "none")]


def test_heartbeats(run):
    assert run("heartbeats", 0.001, "Hosts up") == [(5,), (5,)]


def test_operators(run):
    assert run("operators", 0.001, "Hosts") == [(5,)] * 4 + [(4,)] * 2


def test_size(run):
    [(hosts, megabytes)] = run("size", 0.001, "Four-node hosts", "MB")

    assert hosts == 5
    assert 0.1 < megabytes < 10


def test_the_command_rewrites_the_tables_of_the_suites_that_ran(capsys, monkeypatch, tmp_path):
    """With a real gunicorn, and a real `placement-manage`."""

    def broken(_lab):
        """A suite with a fault."""
        raise ZeroDivisionError

    monkeypatch.setitem(SUITES, "hard", broken)
    (page := tmp_path / report.PAGE).write_text(PAGE.read_text())
    options = "--scale=0.0001", "--runs=1", f"--docs={tmp_path}"

    with pytest.raises(SystemExit, match=r"These suites failed: hard$"):
        main(["polling", "hard", "trace", "import", *options])

    printed, old, new = capsys.readouterr().out, tables(PAGE), tables(page)
    assert "ZeroDivisionError" in printed
    assert "Skipped: it needs --trace" in printed
    assert [name for name in old if old[name] != new[name]] == ["machine", "polling", "import"]
    assert new["import"][1][:3] == ["`db import`", "10", "200"]
    assert float(new["import"][1][-1]) > 0
    assert re.sub(r"\|.*\n", "", page.read_text()) == re.sub(r"\|.*\n", "", PAGE.read_text())


def test_the_ratio_says_how_much_faster_we_are():
    assert report.compared("ms", [2.0]) == {"ms": 2.0}
    assert report.compared("ms", [2.0, 30.0])["Times as fast"] == 15
    assert report.compared("claims/s", [90.0, 30.0], more_is_faster=True)["Times as fast"] == 3


def test_answers_that_differ_are_not_compared():
    with pytest.raises(BenchmarkError, match="we gave 3, and OpenStack Placement 4"):
        report.agreed("Candidates", [3, 4])


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("speed", "no suite speed"),
        ("--scale=0", "above 0"),
        ("--kubernetes=tests", "no tests/etcd"),
        ("--trace=tests", "tests/openb_node_list_gpu_node.csv"),
        ("--peer=tests", "tests/bin/placement-manage"),
        ("--docs=tests", "no tests/performance.md"),
        ("--snapshot=setup.cfg", "--snapshot setup.cfg"),
    ],
)
def test_a_bad_option_is_named_before_anything_runs(capsys, option, cause):
    with pytest.raises(SystemExit) as stop:
        main([option])

    printed = capsys.readouterr()
    assert cause in f"{printed.err}{stop.value}"
    assert not printed.out
