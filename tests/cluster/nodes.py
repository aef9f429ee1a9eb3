"""Database servers of the tests' own, on loopback, and API servers before them."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import sqlalchemy as sa

from placement.db import schema
from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.support.processes import hosts

_PATIENCE_SECONDS = 180


def free_ports(count):
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    assert found, f"{name} is not installed. docs/development.md lists what these tests need."
    return found


def wait_for(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Node:
    """A server with a folder of its own. Neither engine runs as root, so root lends `account`."""

    def __init__(self, account, url):
        self.url, self.process = url, None
        self.folder = Path(tempfile.mkdtemp(prefix="placement-node-"))
        self.data = self.folder / "data"
        self._as = {"user": account, "group": account} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, **self._as)

    def spawn(self, *command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._as)

    def run(self, *command):
        assert self.spawn(*command).wait() == 0, self.log()

    def log(self):
        return (self.folder / "log").read_text()[-4000:]

    def sql(self, statement):
        url = engines.parse_url(self.url)
        engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None

    def wait_until(self, question, answer):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with contextlib.suppress(sa.exc.OperationalError):
                if self.sql(question) == [answer]:
                    return
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.2)

    def kill(self):
        """As a loss of power does."""
        if self.process and self.process.poll() is None:
            server = psutil.Process(self.process.pid)
            server.suspend()
            for each in [*server.children(recursive=True), server]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            self.process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)


def opened(url):
    return contextlib.closing(Database(DatabaseSettings(url)))


@contextlib.contextmanager
def api_servers(folder, database_urls):
    """The URL of one for each database URL."""
    with opened(database_urls[0]) as database:
        database.write(schema.sync)
    with contextlib.ExitStack() as running:
        yield [
            running.enter_context(hosts.default_server(Path(tempfile.mkdtemp(dir=folder)), url))
            for url in database_urls
        ]
