"""Starting `placement run` as a real process, and reading what it prints."""

import subprocess

import psutil
import pytest

from tests.support.processes import commands


@pytest.fixture
def start(gateway, tmp_path):
    started = []

    def start(*command, options="", resources="PCPU=1", launcher=(), **streams):
        wanted = [f"--resources={resources}"] if resources else []
        arguments = ["run", "--hostname=host", *wanted, *options.split()]
        settings = {"PLACEMENT_URL": gateway.url, "PLACEMENT_TOKEN": "admin"}
        process = subprocess.Popen(
            [
                *launcher,
                commands.BIN / "placement",
                *arguments,
                *(["--", *command] if command else []),
            ],
            env=commands.environment(tmp_path) | settings,
            cwd=tmp_path,
            text=True,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def finish(process, typed=None):
    output, errors = process.communicate(typed, timeout=commands.PATIENCE_SECONDS)
    return process.returncode, output, errors


def printed_processes(process):
    found = [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]
    assert found, process.stderr.read()
    return found
