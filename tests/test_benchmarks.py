"""Every suite at a tiny scale, on SQLite. Counts are checked, and never times."""

import contextlib
import dataclasses
import os
from xml.etree import ElementTree

import pytest

from benchmarks import report, snapshots
from benchmarks.__main__ import main
from benchmarks.client import BenchmarkError
from benchmarks.installations import Installation, Server
from benchmarks.lab import Lab
from benchmarks.suites import SUITES, growth, plans, strategies
from placement.db.connection.database import Database
from tests.support.calls import apps
from tests.support.processes import servers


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
        lab = Lab("sqlite", scale, runs=1, chart=tmp_path / "growth.svg", **options)
        return [tuple(row[column] for column in columns) for row in SUITES[name](lab)]

    return run_suite


def test_candidates(run):
    assert run("candidates", 0.001, "workload", "hosts", "candidates") == [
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
    assert run("domains", 0.001, "hosts") == [(50,)] * 20


def test_reservations(run):
    assert run("reservations", 0.004, "reservations") == [(40,)] * 8


def test_growth_draws_a_line_for_each_workload(run, monkeypatch, tmp_path):
    monkeypatch.setattr(growth, "FACTORS", (1, 2))

    assert run("growth", 0.002, "hosts") == [(10,), (20,), (4,), (8,), (4,), (8,)]
    chart = ElementTree.parse(tmp_path / "growth.svg")
    assert [len(line.get("points").split()) for line in chart.findall("{*}polyline")] == [2, 2, 2]
    assert {"nova", "numa", "numa-first"} < {text.text for text in chart.findall("{*}text")}


def test_hard(run):
    assert run("hard", 0.004, "workload", "hosts", "candidates") == [
        ("99% full", 200, 2),
        ("a trait on three hosts", 200, 3),
        ("nothing fits", 200, 0),
    ]


def test_claims(run):
    assert run("claims", 0.001, "claims", "accepted", "refused") == [(160, 160, "none")]


def test_schedule(run):
    rows = run("schedule", 0.002, "call", "hosts")

    assert [hosts for _, hosts in rows] == [4] * 6 + [40] * 6
    assert [call for call, _ in rows[6:8]] == ["schedule and claim", "a gang of 10"]


def test_rate(run):
    assert run("rate", 0.008, "strategy", "claims") == [
        (each, 100) for each in ("spread", "pack", "tight")
    ]


def test_level(run):
    rows = run("level", 0.001, "call", "ms on 4", "ms on 100")

    assert len({call for call, _, _ in rows}) == 12
    assert rows[-1][0] == "schedule and claim, the emptiest disabled"


def test_refusals_draws_a_line_for_each_strategy(run, monkeypatch, tmp_path):
    monkeypatch.setattr(strategies, "LOADS", (0.1, 2))
    monkeypatch.setattr(strategies, "_VMS_PER_HOST", 8)

    low, _ = run("refusals", 0.01, "VMs", "spread: refused", "pack: refused", "tight: refused")

    assert low == (32, 0, 0, 0)
    chart = ElementTree.parse(tmp_path / "strategies.svg")
    assert [len(line.get("points").split()) for line in chart.findall("{*}polyline")] == [2, 2, 2]


def test_tight(run):
    assert run("tight", 0.0004, "hosts") == [(4,), (8,)]


def test_preemption(run):
    rows = run("preemption", 0.001, "status", "victims")

    assert [status for status, _ in rows] == [200, 202, 200, 409, 202] * 4
    assert all(victims for status, victims in rows if status == 202)


def test_plans(run, monkeypatch, tmp_path):
    monkeypatch.setattr(plans, "_HOSTS", 4)
    monkeypatch.setattr(plans, "_MANY_HOSTS", 40)
    monkeypatch.setattr(plans, "_LONG", (1, 2))

    rows = run("plans", 1, "fleet", "hosts", "call", "moves", "result", "stopped by")

    fleets = [("NUMA", 4)] * 8 + [("NUMA", 40)] * 5 + [("GPU", 4)] * 5
    assert [row[:2] for row in rows] == fleets
    assert [row[2:] for row in rows[8:10]] == [
        ("room for one", 1, "places: 0 to 1", ""),
        ("drain one host", 13, "empty", ""),
    ]
    assert not list(tmp_path.glob("*.svg"))


def test_plans_draws_a_snapshot_when_a_chart_is_named(run, monkeypatch, tmp_path):
    monkeypatch.setattr(plans, "_generated", lambda _: ())
    path = tmp_path / "vms.csv"
    path.write_text(f"{snapshots.COLUMNS}\n0,0|1,28,1024\n0,1,2,1024\n2,0|1,40,1024\n")
    snapshot = snapshots.read(path)

    rows = run("plans", 1, "hosts", "moves", "result", snapshot=snapshot, is_chart_named=True)

    assert rows == [(3, 1, "places: 5 to 6")] * 4
    chart = ElementTree.parse(tmp_path / "moves.svg")
    assert [len(line.get("points").split()) for line in chart.findall("{*}polyline")] == [5]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "a row for each VM"),
        ("0,2,4,1024", "line 2 is not like"),
        ("0,0,4", "line 2 is not like"),
        ("-1,0,4,1024", "line 2 has a host below 0"),
        ("7,1,40,1024\n7,0|1,8,1024", "line 3 overfills the PCPU of host 7"),
    ],
)
def test_a_bad_snapshot_is_named(tmp_path, rows, cause):
    (path := tmp_path / "vms.csv").write_text(f"{snapshots.COLUMNS}\n{rows}\n")

    with pytest.raises(BenchmarkError, match=cause):
        snapshots.read(path)


def test_verdicts(run):
    assert run("verdicts", 0.002, "hosts", "fitting") == [(1, 1), (2, 2), (10, 10)] * 2


def test_history(run):
    assert run("history", 0.0001, "rows", "days") == [(500, 400)] * 4 + [(500, 30)] * 4


def test_heartbeats(run):
    assert run("heartbeats", 0.001, "hosts", "up") == [(5, 5), (5, 5)]


def test_operators(run):
    assert run("operators", 0.001, "hosts") == [(5,), (5,), (5,), (4,), (4,)]


def test_the_command_prints_a_table_for_each_suite_named(capsys):
    """With a real gunicorn, and a real `placement-manage`."""
    main(["polling", "import", "--scale=0.0002", "--runs=1"])

    lines = capsys.readouterr().out.splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]
    assert lines[0].startswith("Machine: ")
    assert [line for line in lines if line.startswith("#")] == ["## polling", "## import"]
    assert rows[3][:3] == ["`/resource_providers/{uuid}/inventories`", "20", "60"]
    imported = dict(zip(rows[-3], rows[-1], strict=True))
    assert (imported["providers"], imported["allocations"]) == ("10", "200")
    assert float(imported["peak MiB"]) > 0


def test_the_ratio_says_how_much_faster_we_are():
    assert report.compared("ms", [2.0]) == {"ms": 2.0}
    assert report.compared("ms", [2.0, 30.0])["times as fast"] == 15
    assert report.compared("claims/s", [90.0, 30.0], more_is_faster=True)["times as fast"] == 3


def test_answers_that_differ_are_not_compared():
    with pytest.raises(BenchmarkError, match="we gave 3, and OpenStack Placement 4"):
        report.agreed("Candidates", [3, 4])


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("speed", "no suite speed"),
        ("--scale=0", "above 0"),
        ("--peer-growth", "needs --peer"),
        ("--peer=tests", "tests/bin/placement-manage"),
        ("--chart=absent/growth.svg", "no folder absent"),
        ("--snapshot=absent.csv", "--snapshot absent.csv"),
    ],
)
def test_a_bad_option_is_named_before_anything_runs(capsys, option, cause):
    with pytest.raises(SystemExit) as stop:
        main([option])

    printed = capsys.readouterr()
    assert cause in f"{printed.err}{stop.value}"
    assert not printed.out
