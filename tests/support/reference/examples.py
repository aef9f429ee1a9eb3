"""Runs the API reference's examples on the sample fleet, through a shell and curl.

As a program, it records their answers in placement/api/reference/answers.json.
"""

import contextlib
import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from placement.api.reference import answers, curl, sample_fleet
from placement.api.reference.examples import all_examples
from placement.cli.fleet_files.reading import FleetFile
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from placement.service import tokens
from tests.support.calls import apps
from tests.support.calls.api import Api
from tests.support.processes import servers

FLEET = Path(__file__).parents[3] / "etc/fleet.yaml"
_PREFIX = "/placement"


class SampleService:
    """The sample fleet beneath a URL prefix, with a token like that of `placement serve`."""

    def __init__(self, folder, mounts, host):
        self.url = host + _PREFIX
        self._folder, self._mounts = folder, mounts
        self._database = None
        self._open("loaded")
        self._database.write(schema.sync)
        self._token = self._database.write(tokens.create, ["admin", "service"], "admin")
        fleet = FleetFile(FLEET.read_bytes()).body
        Api(mounts[_PREFIX]).post("/fleet/apply", fleet, token=self._token, expect=200)
        self._is_fresh = False

    def run(self, commands, only_reads=False):
        """The status and body of each command's answer, starting from a newly loaded fleet."""
        if not self._is_fresh:
            self.close()
            shutil.copy(self._folder / "loaded.db", self._folder / "copy.db")
            self._open("copy")
        self._is_fresh = only_reads
        return [self._send(command) for command in commands]

    def close(self):
        if self._database:
            self._database.close()

    def _open(self, name):
        url = f"sqlite:///{self._folder / name}.db"
        self._database = Database(DatabaseSettings(url))
        settings = apps.settings_for(url, auth_strategy="token")
        self._mounts[_PREFIX] = apps.build_app(settings, self._database)

    def _send(self, command):
        environment = {
            "PATH": os.environ["PATH"],
            "CURL_HOME": str(self._folder),
            "PLACEMENT_URL": self.url,
            "PLACEMENT_TOKEN": self._token,
        }
        script = command + " -w '\\n%{http_code} %{content_type}'"
        output = subprocess.check_output(["sh", "-c", script], env=environment, text=True)
        body, _, last = output.rpartition("\n")
        status, _, media_type = last.partition(" ")
        if body and media_type == "application/json":
            return int(status), json.loads(body.replace(f'"{_PREFIX}/', '"/'))
        return int(status), body or None


@contextlib.contextmanager
def sample_service(folder):
    site = DispatcherMiddleware(NotFound())
    with (
        servers.threaded_server(site) as host,
        contextlib.closing(SampleService(folder, site.mounts, host)) as service,
    ):
        yield service


def answer_from(service, example, commands):
    """The body that `example` gets after those that it needs. `commands` has each by name."""
    steps = [*(all_examples()[name] for name in example.after), example]
    only_reads = all(step.endpoint.method == "GET" for step in steps)
    results = service.run([commands[step.name] for step in steps], only_reads)
    for step, (status, body) in zip(steps, results, strict=True):
        assert status == step.status, f"The example {step.name} got {status}: {body}"
    return results[-1][1]


def comparable(body):
    """`body` without the values that differ from run to run."""
    text = json.dumps(body)
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", text)
    text = re.sub(r"req-[0-9a-f-]{36}", "REQUEST", text)
    text = re.sub(r'"cursor": "[0-9a-f-]+"', '"cursor": ""', text)
    return json.loads(re.sub(r'"unit_hours": [\d.e-]+', '"unit_hours": 0', text))


def record():
    days = sample_fleet.days_to_today()
    commands = {name: curl.command(each, days) for name, each in all_examples().items()}
    bodies = {}
    with tempfile.TemporaryDirectory() as folder, sample_service(Path(folder)) as service:
        for name, example in all_examples().items():
            new = sample_fleet.shifted(answer_from(service, example, commands), -days)
            old = answers.recorded().get(name)
            if new is not None and not example.excerpt:
                # An answer that differs only in its times stays, which keeps diffs small.
                bodies[name] = old if comparable(old) == comparable(new) else new
    answers.FILE.write_text(curl.pretty(bodies) + "\n")


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    record()
