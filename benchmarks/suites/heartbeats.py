import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.installations import OURS
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.client import Client, Retries
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.descriptions.applying import uuid_of
from placement.model.settings import DatabaseSettings
from placement.service import tokens

_HOSTS = 5000
_TTL_SECONDS = 3600
_CLIENTS = 4


def run(lab: Lab) -> Iterator[Row]:
    """One round of every host in one pool, from 4 clients on one worker, with an agent's token."""
    count = lab.scaled(_HOSTS)
    names, host_list = [f"host{n}" for n in range(count)], f"host[0-{count - 1}]"
    with lab.database() as url:
        with closing(Database(DatabaseSettings(url))) as database:
            database.write(schema.sync)
            admin_token = database.write(tokens.create, ["admin"])
            agent_token = database.write(tokens.create, ["agent"], None, None, host_list)
        with (
            OURS.serve(url, 1, "auth_strategy = token") as server,
            Client(server.url, admin_token) as admin,
            Client(server.url, agent_token, retries=Retries(attempts=1)) as agent,
        ):

            def beat(name: str) -> None:
                agent.heartbeat(uuid_of(name), _TTL_SECONDS, reporter=name)

            def whole_round(name: str) -> None:
                agent.get_report_settings(name)
                beat(name)

            admin.set_pool("all", {"hosts": host_list, "cpu_manager_policy": "static"})
            for name in names:
                agent.create_provider(name, uuid=uuid_of(name))
                beat(name)
            rounds = {"A heartbeat": beat, "The same, and a read of its policy": whole_round}
            for label, send in rounds.items():
                rate = count / _seconds(send, names)
                up = sum(tree["state"] == "up" for tree in admin.tree_summaries())
                yield {"Each host sends": label, "Hosts up": up, "Hosts a second": rate}


def _seconds(send: Callable[[str], None], names: list[str]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(send, names))
    return time.perf_counter() - start
