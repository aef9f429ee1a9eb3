"""The files of etc/prometheus and etc/grafana with a real Prometheus: `make test-prometheus`."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import requests

from placement.client import Client
from placement.model.descriptions.applying import uuid_of
from placement.service import tokens
from tests.keystone import stand_in
from tests.support.calls.pods import containers, node_fleet, pod_consumer
from tests.support.processes import hosts, servers
from tests.support.processes.commands import wait_until
from tests.support.processes.control_plane import answers, free_port

ETC = Path(__file__).parents[2] / "etc"


def test_promtool_passes_the_tests_of_the_rules():
    subprocess.run(["promtool", "test", "rules", ETC / "prometheus/alerts_test.yml"], check=True)


@pytest.mark.parametrize("strategy", ["token", "keystone"])
def test_prometheus_scrapes_by_the_documented_configuration(
    database, database_url, tmp_path, strategy
):
    with contextlib.ExitStack() as stack:
        keystone = stack.enter_context(servers.threaded_server(stand_in.app))
        settings = f"[api]\nauth_strategy = {strategy}\n{stand_in.authtoken_section(keystone)}"
        hosts.write_config(tmp_path, database_url, settings)
        url = stack.enter_context(
            hosts.hosted([*hosts.DEFAULT_SERVER, hosts.APPLICATION], tmp_path)
        )
        admin = database.write(tokens.create, ["admin"]) if strategy == "token" else "admin-secret"
        client = stack.enter_context(Client(url, admin))
        client.apply(node_fleet("node[1-2]", 4, 4, gpus=[0]))
        client.set_quota("project", {"PCPU": 8})
        client.heartbeat(uuid_of("node1"), 1)
        query = start_prometheus(stack, tmp_path, url, database.write(tokens.create, ["monitor"]))

        wait_until(lambda: query('ALERTS{alertname="PlacementHostDown", pool="node"}'))
        client.schedule({"containers": containers(1), "consumers": [pod_consumer("pod")]})

        assert query("up")[0]["value"][1] == "1"
        for panel in json.loads((ETC / "grafana/dashboard.json").read_text())["panels"]:
            text = panel["targets"][0]["expr"].replace("$pool", ".*")
            wait_until(lambda text=text: query(text.replace("$__rate_interval", "1m")))


def start_prometheus(stack, folder, service_url, token):
    """Return a function that queries it. Only the target and the pace differ from the sample."""
    shutil.copytree(ETC / "prometheus", folder, dirs_exist_ok=True)
    (folder / "placement-token").write_text(f"{token}\n")
    config = folder / "prometheus.yml"
    text = config.read_text().replace("127.0.0.1:8778", service_url.removeprefix("http://"))
    text = text.replace(": 30s", ": 1s").replace(": 25s", ": 1s")
    config.write_text(f"{text}global: {{evaluation_interval: 1s}}\n")
    address = f"127.0.0.1:{free_port()}"
    options = f"--config.file={config}", f"--storage.tsdb.path={folder}/data"
    process = subprocess.Popen(["prometheus", *options, f"--web.listen-address={address}"])
    stack.enter_context(process)
    stack.callback(process.terminate)
    wait_until(lambda: answers(f"http://{address}/-/ready"))

    def query(text):
        answer = requests.get(f"http://{address}/api/v1/query", {"query": text}, timeout=60)
        return answer.json()["data"]["result"]

    return query
