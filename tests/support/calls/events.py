"""Reading the log of events, and callers that write while others follow it."""

import contextlib
import itertools
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from placement.client import Client, ClientError, Retries, Unavailable, Unreachable
from tests.support.processes.commands import wait_until


class Reader:
    """Follows the cursor from now on. Each call gives the events since the last."""

    def __init__(self, api, query="", **caller):
        self.api, self.query, self.caller = api, query, caller
        self.cursor = self.page("last=0")["cursor"]

    def page(self, query, expect=200):
        both = "&".join(filter(None, (self.query, query)))
        return self.api.get(f"/events?{both}", expect=expect, **self.caller).json

    def events(self):
        found, more = [], True
        while more:
            page = self.page(f"after={self.cursor}")
            found += page["events"]
            self.cursor, more = page["cursor"], page["more"]
        return found

    def kinds(self):
        return [(each["kind"], each["subject"]["name"]) for each in self.events()]

    def sentences(self):
        return [each["summary"] for each in self.events()]

    def only(self):
        (event,) = self.events()
        return event


class Followed:
    """Writers raise counters through every server, while a follower reads from each.

    A counter is the total of an inventory, so its events must form one chain, with no link
    missing or repeated, that ends at what is stored. One more follower changes its server for each
    page.
    """

    def __init__(self, urls, writers=6):
        self._urls, self._stops, self.written = urls, threading.Event(), 0
        with Client(urls[0], "admin") as client:
            self._hosts = [
                client.create_provider(f"counter{n}")["uuid"] for n in range(writers // 2)
            ]
            for host in self._hosts:
                client.set_inventories(host, {"VCPU": {"total": 1}}, 0)
            self._start = client.list_events(last=0)["cursor"]
        self._writers, self._seen = writers, [[] for _ in range(len(urls) + 1)]

    @contextlib.contextmanager
    def running(self):
        """At the end, when every server must be up again, it checks what was seen."""
        with ThreadPoolExecutor(self._writers + len(self._seen)) as threads:
            followers = [
                threads.submit(self._follow, *each)
                for each in zip(self._urls, self._seen, strict=False)
            ]
            followers.append(threads.submit(self._follow_in_turn, self._seen[-1]))
            writers = [threads.submit(self._write, number) for number in range(self._writers)]
            try:
                yield self
            finally:
                self._stops.set()
                for each in writers:
                    each.result()
                with Client(self._urls[0], "admin", retries=Retries(10)) as client:
                    client.set_quota("the end", {"VCPU": 1})
                    stored = {e: client.get_inventories(e)["inventories"] for e in self._hosts}
            for each in followers:
                each.result()
        for seen in self._seen:
            chains = defaultdict(list)
            for event in seen:
                step = tuple(event[side]["VCPU"]["total"] for side in ("before", "after"))
                chains[event["subject"]["uuid"]].append(step)
            totals = {host: range(1, stored[host]["VCPU"]["total"] + 1) for host in self._hosts}
            assert chains == {host: list(itertools.pairwise(own)) for host, own in totals.items()}
            assert seen == self._seen[0]

    def wait_for_writes(self, count):
        for goal in range(self.written, self.written + count + 1, 10):
            wait_until(lambda goal=goal: self.written >= goal)

    def _write(self, number):
        host, url = self._hosts[number // 2], self._urls[number % len(self._urls)]
        with Client(url, "admin", retries=Retries(1)) as client:
            while not self._stops.is_set():
                try:
                    old = client.get_inventories(host)
                    raised = {"VCPU": {"total": old["inventories"]["VCPU"]["total"] + 1}}
                    client.set_inventories(host, raised, old["resource_provider_generation"])
                    self.written += 1
                except ClientError:
                    self._stops.wait(0.01)

    def _follow(self, url, seen):
        with Client(url, "admin") as client:
            for event in client.follow_events(after=self._start, kind="inventory,quota"):
                if event["kind"] == "quota.changed":
                    return
                seen.append(event)

    def _follow_in_turn(self, seen):
        cursor = self._start
        with contextlib.ExitStack() as stack:
            clients = [
                stack.enter_context(Client(e, "admin", retries=Retries(1))) for e in self._urls
            ]
            for client in itertools.cycle(clients):
                try:
                    page = client.list_events(after=cursor, kind="inventory,quota", limit=7)
                except (Unreachable, Unavailable):
                    continue
                for event in page["events"]:
                    if event["kind"] == "quota.changed":
                        return
                    seen.append(event)
                cursor = page["cursor"]
