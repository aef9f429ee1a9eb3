"""`placement agent` and its loop."""

import signal
import subprocess

import pytest

from placement.agent import loop
from placement.client import errors
from placement.cmd.main import main
from tests.support.processes import commands
from tests.support.processes.agents import ROOT_DISK, mount, nfs
from tests.support.processes.sysfs import CPUS, Sysfs


@pytest.fixture
def agent(capsys, monkeypatch):
    monkeypatch.setenv("PLACEMENT_URL", "not a URL")

    def run(root, *options):
        status = main(["agent", f"--root={root}", "--hostname=host0", *options])
        return status, *capsys.readouterr()

    return run


@pytest.mark.usefixtures("sizes")
def test_a_dry_run_prints_the_tree_with_its_exports(agent, tmp_path):
    Sysfs(tmp_path).cpus([(0,), (1,)], flags="lm").node(0, [0, 1])
    mount(tmp_path, ROOT_DISK, nfs(8), nfs(9))
    (tmp_path / "net/8/data").rmdir()

    status, out, err = agent(tmp_path, "--dry-run", "--reserved-cpus=0")

    assert status == 0
    assert [line for line in out.splitlines() if "traits:" not in line] == [
        "host0",
        "  DISK_GB: 100",
        "  host0:numa0",
        "    PCPU: 2 (1 reserved)",
        "    MEMORY_MB: 1024 (256 reserved)",
        "    cpus: 0-1",
        "    reserved cpus: 0",
        "export:10.0.0.9:/data",
        "  DISK_GB: 100",
    ]
    assert "'/net/8/data' cannot be measured" in err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dry-run", "--kube-reserved-cpu=lots"], "kube_reserved_cpu: 'lots'"),
        (["--dry-run", "--hostname=a:numa0"], "'a:numa0' is not a host name"),
        (["--once", "--reserved-cpus=0"], "only with --dry-run"),
        (["--once", "--reserved-memory=1Gi"], "only with --dry-run"),
        (["--once", "--resource=amd.com/gpu=PGPU"], "only with --kubelet-dir"),
        (["--dry-run", "--reserved-memory=1GB"], "reserved_memory: '1GB'"),
        (["--dry-run", "--system-reserved-memory=1K"], "not a whole number of MiB"),
        (["--ttl=30"], "must be longer than --interval"),
        (["--ttl=1m", "--interval=1h"], "--ttl (60) must be longer than --interval (3600)"),
    ],
)
def test_bad_options_are_named(agent, tmp_path, options, cause):
    status, out, err = agent(Sysfs(tmp_path).cpus([(0,)]).node(0, [0]).root, *options)

    assert (status, out) == (1, "")
    assert cause in err


def test_once_fails_on_a_malformed_file_and_reports_nothing(agent, site, monkeypatch):
    monkeypatch.setenv("PLACEMENT_URL", site.url)
    monkeypatch.setenv("PLACEMENT_TOKEN", site.token)
    machine = site.machine().write(f"{CPUS}/online", "many")

    status, _, err = agent(machine.root, "--once")
    assert (status, site.names()) == (1, [])
    assert "cpu/online" in err

    machine.write(f"{CPUS}/online", "0-7")
    assert (agent(machine.root, "--once")[0], len(site.names())) == (0, 3)


def test_once_reports_the_rest_and_fails_if_the_pools_policy_does_not_fit(agent, site, monkeypatch):
    monkeypatch.setenv("PLACEMENT_URL", site.url)
    monkeypatch.setenv("PLACEMENT_TOKEN", site.token)
    site.pool(reserved_cpus="64")

    status, _, err = agent(site.machine().root, "--once")

    assert (status, err.count("cannot be applied")) == (1, 1)
    assert (site.offered("PCPU"), site.offered("VCPU")) == ([], [])
    assert len(site.offered("MEMORY_MB")) == 2


@pytest.mark.usefixtures("sizes")
def test_the_loop_backs_off_through_an_outage(site):
    mount(site.machine().root, ROOT_DISK)
    site.is_down = True
    said, pauses = [], []

    def sleep(seconds):
        pauses.append(seconds)
        site.is_down = len(pauses) < 7
        if len(pauses) == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.run(site.agent().report, 30, said.append, sleep)

    longest = [1, 2, 4, 8, 16, 30, 30, 30, 30]
    assert all(0.8 * most <= pause <= most for pause, most in zip(pauses, longest, strict=True))
    added = [f"Added {name}" for name in site.names()]
    assert [line.partition(": ")[0] for line in said] == ["away", *added, "All is reported."]


def test_the_loop_waits_as_long_as_it_is_told():
    def report():
        raise errors.from_answer(429, {"Retry-After": "40"}, b"")

    def sleep(seconds):
        raise KeyboardInterrupt(seconds)

    with pytest.raises(KeyboardInterrupt) as stopped:
        loop.run(report, 30, lambda _: None, sleep)

    assert 40 < stopped.value.args[0] <= 41


def test_the_process_reports_until_it_is_told_to_stop(site, tmp_path):
    root = site.machine().root
    with subprocess.Popen(
        [commands.BIN / "placement", "agent", f"--root={root}", "--hostname=host0"],
        env=commands.environment(tmp_path)
        | {"PLACEMENT_URL": site.url, "PLACEMENT_TOKEN": site.token},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any("Added host0:numa1: " in line for line in process.stderr)
        finally:
            process.send_signal(signal.SIGTERM)

    assert process.returncode == 0
