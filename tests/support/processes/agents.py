"""Agents on made-up hosts, and a real server that they reach with an agent's token."""

import contextlib
import os
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from placement.agent.describe.tree import Offer
from placement.agent.reporter import Reporter
from placement.agent.storage.discovery import StorageDiscovery
from placement.agent.storage.probes import Probes
from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.client import Client, Retries
from placement.model.descriptions.applying import uuid_of
from placement.service import tokens, verify
from tests.support.calls import apps
from tests.support.calls.api import uuid_of as consumer_uuid
from tests.support.processes import servers, sysfs

HOSTS = "host[0-99]"
ROOT_DISK = ("/dev/sda1", "/", "ext4")


def mount(root, *mounts, flags=None):
    """Write a mount table under `root`, and create its mount points.

    Each mount is (source, point, type), optionally followed by options and a device. `flags` has a
    mount's own options, by its point.
    """
    lines = []
    for at, (source, point, kind, *more) in enumerate(mounts):
        options, device = (*more, *("rw", f"0:{at}")[len(more) :])
        (root / point.lstrip("/")).mkdir(parents=True, exist_ok=True)
        own = (flags or {}).get(point, "rw")
        source, point = (text.replace(" ", r"\040") for text in (source, point))
        lines.append(f"{at + 20} 1 {device} / {point} {own} shared:1 - {kind} {source} {options}")
    sysfs.Sysfs(root).write("proc/self/mountinfo", "\n".join(lines))


def nfs(number, path="/data", point=None):
    """Return the mount of `path` from the server host`number`, as `mount` takes it."""
    options = f"rw,vers=4.2,hard,addr=10.0.0.{number}"
    return f"host{number}:{path}", point or f"/net/{number}{path}", "nfs4", options


@pytest.fixture
def sizes(monkeypatch):
    """Fake statvfs, and return the dict that sets its sizes.

    A key is the end of a path, and its value is GiB or a function that returns them. Any other path
    has 100.
    """
    chosen, real = {}, os.statvfs

    def statvfs(path):
        real(path)
        size = next((size for end, size in chosen.items() if str(path).endswith(end)), 100)
        return SimpleNamespace(f_blocks=size() if callable(size) else size, f_frsize=2**30)

    monkeypatch.setattr(os, "statvfs", statvfs)
    return chosen


class Site:
    """A running server with an admin's client and an agent's.

    `requests` holds what agents have sent. If set, `before(method, path)` runs before each of
    those.
    """

    def __init__(self, database, database_url, folder, stack):
        self.folder, self.requests, self.before, self.is_down = folder, [], None, False
        self.database = database
        self.token = database.write(tokens.create, ["agent"], None, None, HOSTS)
        settings = apps.settings_for(database_url)
        self._app = create_app(
            settings, database, authenticators.token(database), apps.default_policy()
        )
        self.url = stack.enter_context(servers.threaded_server(self._serve))
        admin_token = database.write(tokens.create, ["admin", "service"])
        self.admin = stack.enter_context(Client(self.url, admin_token))
        self.client = stack.enter_context(Client(self.url, self.token, retries=Retries(attempts=1)))

    def _serve(self, environ, start_response):
        if environ.get("HTTP_X_AUTH_TOKEN") == self.token:
            request = environ["REQUEST_METHOD"], unquote(environ["PATH_INFO"])
            self.requests.append(request)
            if self.is_down:
                start_response("503 Service Unavailable", [])
                return [b"away"]
            if self.before:
                self.before(*request)
        return self._app(environ, start_response)

    def machine(self, name="host0"):
        return sysfs.two_nodes(self.folder / name).write("etc/machine-id", f"id of {name}")

    def agent(self, name="host0", root=None, **offer):
        root = root or self.folder / name
        storage = StorageDiscovery(root, name, probes=Probes(0.5))
        return Reporter(self.client, root, name, 90, storage, offer=Offer(**offer))

    def pool(self, policy="static", **settings):
        self.admin.set_pool("pinned", {"hosts": HOSTS, "cpu_manager_policy": policy, **settings})

    def claim(self, provider, consumer="job", **resources):
        claim = {
            "allocations": {uuid_of(provider): {"resources": resources}},
            "consumer_generation": None,
            "project_id": "project",
            "user_id": "user",
            "consumer_type": "JOB",
        }
        self.admin.set_allocations(consumer_uuid(consumer), claim)

    def release(self, consumer="job"):
        self.admin.delete_allocations(consumer_uuid(consumer))

    def adjust(self, provider, name, **fields):
        self.admin.update_inventories(
            uuid_of(provider), lambda old: old | {name: old.get(name, {}) | fields}
        )

    def inventories(self, provider):
        return self.admin.get_inventories(uuid_of(provider))["inventories"]

    def traits(self, provider):
        return set(self.admin.get_provider_traits(uuid_of(provider))["traits"])

    def aggregates(self, provider):
        return set(self.admin.get_aggregates(uuid_of(provider))["aggregates"])

    def waiting(self, host="host0"):
        return self.admin.get_status(uuid_of(host))["waiting"]

    def names(self):
        return sorted(each["name"] for each in self.admin.list_providers())

    def status(self, provider):
        return self.admin.get_status(uuid_of(provider))

    def providers(self):
        return {each["name"]: each for tree in self.admin.trees() for each in tree["providers"]}

    def capacities(self, *classes):
        """Return {provider: {class: total less reserved}}, for what is not withdrawn."""
        found = {
            provider: {
                name: each["total"] - each["reserved"]
                for name, each in fields["inventories"].items()
                if name in classes and each["capacity"]
            }
            for provider, fields in self.providers().items()
        }
        return {provider: amounts for provider, amounts in found.items() if amounts}

    def offered(self, resource_class):
        """Return the names of the providers that a candidates query offers one unit of."""
        if not self.admin.has_class(resource_class):
            return []
        names = {each["uuid"]: each["name"] for each in self.admin.list_providers()}
        found = self.admin.candidates(f"resources={resource_class}:1")["allocation_requests"]
        return sorted({names[uuid] for each in found for uuid in each["allocations"]})

    def writes_of(self, action):
        """Run `action`, and return the last path segment of each write that agents sent."""
        self.requests.clear()
        action()
        return [path.rsplit("/", 1)[1] for method, path in self.requests if method != "GET"]


@pytest.fixture
def site(database, database_url, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(database, database_url, tmp_path, stack)
    assert database.read(verify.find_differences) == []
