"""Any WSGI server as a process of its own, and the application as a placement.conf describes it."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import requests

from placement.conf.loading import load
from placement.wsgi.assembly import assemble
from tests.support.calls.api import Api

APPLICATION = "placement.wsgi.api:application"
GUNICORN = [sys.executable, "-m", "gunicorn", "--bind=fd://{socket}", "--threads=4"]
UWSGI = [
    str(Path(sys.executable).with_name("pyuwsgi")),
    *("--http-socket=fd://{socket}", "--master", "--threads=4", "--die-on-term", "--need-app"),
]
# As etc/gunicorn.conf.py has it. The master's process id is in the file `pid`.
DEFAULT_SERVER = [
    *GUNICORN,
    "--worker-class=placement.wsgi.worker.Worker",
    "--preload",
    "--limit-request-line=8190",
    "--pid=pid",
]
_PATIENCE_SECONDS = 60


def write_config(folder, database_url, text):
    path = folder / "placement.conf"
    path.write_text(f"[placement_database]\nconnection = {database_url}\n{text}\n")
    return str(path)


def default_server(folder, database_url, workers=1):
    write_config(folder, database_url, "[api]\nauth_strategy = noauth2")
    return hosted([*DEFAULT_SERVER, f"--workers={workers}", APPLICATION], folder)


def master(folder):
    return psutil.Process(int((folder / "pid").read_text()))


def configured_api(folder, database_url, text):
    return Api(assemble(load([write_config(folder, database_url, text)])))


@contextlib.contextmanager
def hosted(command, folder, probe="/", **variables):
    """The URL of `command`, which inherits its {socket}. Its output is in folder/server.log."""
    log = folder / "server.log"
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen(
            [word.replace("{socket}", str(listener.fileno())) for word in command],
            env=os.environ
            | {"OS_PLACEMENT_CONFIG_DIR": str(folder), "HOME": str(folder)}
            | variables,
            cwd=folder,
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        try:
            if probe is not None:
                requests.get(url + probe, timeout=_PATIENCE_SECONDS)
        except OSError as error:
            raise AssertionError(f"The server did not start:\n{log.read_text()}") from error
        yield url
    finally:
        process.terminate()
        process.wait(_PATIENCE_SECONDS)
