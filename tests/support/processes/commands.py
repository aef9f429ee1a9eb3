"""The installed commands, run as a user with a home folder of their own would run them."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

BIN = Path(sys.executable).parent
PATIENCE_SECONDS = 60


def environment(home):
    """Nothing of the developer's own set-up shows through."""
    (home / "placement.conf").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OS_", "XDG_"))}
    return kept | {"HOME": str(home), "OS_PLACEMENT_CONFIG_DIR": str(home), "no_proxy": "*"}


def run(home, *command):
    return subprocess.run(
        command,
        env=environment(home),
        cwd=home,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


@contextlib.contextmanager
def serving(home, *options):
    """`placement serve` on a free port. Once it has stopped, `output` is all that it printed."""
    process = subprocess.Popen(
        [BIN / "placement", "serve", "--bind", "127.0.0.1:0", *options],
        env=environment(home),
        cwd=home,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    server = SimpleNamespace(url=None, output="")
    with process:
        try:
            for line in process.stdout:
                server.output += line
                if line.startswith("Serving on "):
                    server.url = line.split()[-1]
                    break
            assert server.url, server.output
            yield server
        finally:
            process.terminate()
            server.output += process.stdout.read()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
