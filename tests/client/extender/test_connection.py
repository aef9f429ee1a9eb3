"""The extender's way to the API server, and its following of kube-scheduler's lease."""

import contextlib
import functools
import json
import ssl
import subprocess
import threading
import time

import pytest
import requests
import yaml
from werkzeug import Request, Response
from werkzeug.serving import make_server

from placement.kubernetes import controller, lease, server, verbs
from placement.kubernetes.cluster import Cluster, ClusterError
from tests.support.calls.pods import containers, pod_consumer, pod_spec
from tests.support.processes import servers
from tests.support.processes.commands import wait_until
from tests.support.processes.control_plane import write_kubeconfig
from tests.support.processes.kube_api import ApiServer


def certificate(path, *more):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    files = "-subj", f"/CN={path.name}", "-keyout", path, "-out", path
    subprocess.run([*make.split(), *files, *more], check=True, capture_output=True)
    return str(path)


@contextlib.contextmanager
def serving(listener):
    threading.Thread(target=listener.serve_forever, args=[0.01]).start()
    try:
        yield listener
    finally:
        listener.shutdown()
        listener.server_close()


def test_an_old_authority_is_trusted_and_another_is_not(tmp_path, monkeypatch):
    old, other = certificate(tmp_path / "old"), certificate(tmp_path / "other")  # no keyUsage
    own = certificate(tmp_path / "own", "-CA", old, "-addext", "subjectAltName=IP:127.0.0.1")

    def as_in_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def uid_by(authority):
        cluster = {"server": url, "certificate-authority": authority}
        return Cluster(write_kubeconfig(tmp_path / "kubeconfig", cluster, "token"), {}).uid()

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with serving(make_server("127.0.0.1", 0, api := ApiServer(), ssl_context=(own, own))) as tls:
        url = f"https://127.0.0.1:{tls.port}"

        assert uid_by(old) == api.uid
        with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
            uid_by(other)


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_an_exec_plugin_is_told_its_version_and_gives_the_token(tmp_path, version):
    @Request.application
    def echo(request):
        return Response(json.dumps({"metadata": {"uid": request.headers["Authorization"]}}))

    def uid_by(script):
        path = tmp_path / "kubeconfig"
        write_kubeconfig(path, {"server": url}, "")
        plugin = {"apiVersion": api_version, "command": "sh", "args": ["-c", script]}
        users = [{"name": "a", "user": {"exec": plugin | {"interactiveMode": "Never"}}}]
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"users": users}))
        return Cluster(path, {}).uid()

    api_version = f"client.authentication.k8s.io/{version}"
    told = """$(echo "$KUBERNETES_EXEC_INFO" | cut -d'"' -f4)"""
    with servers.threaded_server(echo) as url:
        assert (
            uid_by(f"""printf '{{"status": {{"token": "%s"}}}}' {told}""")
            == f"Bearer {api_version}"
        )
        with pytest.raises(ClusterError, match="sh has printed no token"):
            uid_by("echo {}")


def test_a_watch_keeps_an_event_with_other_line_breaks_whole(rig):
    note = {"note": "a\x85b\u2028c\u2029d"}

    rig.start().api.add("pod", pod_spec(1, nodeName="roomy"), annotations=note)

    rig.await_claims(pod="roomy")
    assert rig.log == ["Adopted pod project/pod on roomy."]


def test_a_new_leader_waits_until_the_old_one_cannot_act(rig, monkeypatch):
    now = [0]
    monkeypatch.setattr(lease, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    follow = functools.partial(lease.Lease, Cluster(rig.kubeconfig, {}), ("placement", "lease"))
    old, new = follow("pod"), follow("pod-2")

    def leaders_at(second, *readers):
        now[0] = second
        for each in readers:
            each.read()
        return old.is_held, new.is_held

    rig.api.lease = {"holderIdentity": "pod_1"}
    assert leaders_at(0, old, new) == (False, False)
    assert leaders_at(4, old, new) == (True, False)
    rig.api.lease = {"holderIdentity": "pod-2_1"}  # and the old one is paused or cut off
    assert leaders_at(4, new) == leaders_at(7.9, new) == (True, False)
    assert leaders_at(8, new) == leaders_at(9, old, new) == (False, True)
    assert leaders_at(13) == (False, False)


def test_a_standby_is_ready_and_changes_nothing_until_it_leads(rig, monkeypatch, gateway):
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(lease, "_TRUSTED_SECONDS", 0.5)
    monkeypatch.setattr(verbs, "_TAKEOVER_SECONDS", 0)
    rig.api.lease = {"holderIdentity": "other_1"}
    rig.api.add("old", pod_spec(1, nodeName="roomy"))
    pod = rig.api.add("new", pod_spec("500m"))
    gateway.requests.clear()
    rig.start(hostname="own")
    standing_by = "placement: the extender is not the leader yet"

    assert requests.get(f"{rig.url}/healthz", timeout=30).ok
    assert rig.post("filter", {"Pod": pod, "NodeNames": ["roomy"]}) == {"Error": standing_by}
    assert rig.bind("new", "roomy") == standing_by
    assert {each.method for each in gateway.requests} == {"GET"}

    rig.api.lease = {"holderIdentity": "own_1"}
    wait_until(rig.controller.is_active.is_set)
    rig.await_claims(old="roomy")

    rig.api.lease = None  # it cannot be read
    wait_until(lambda: not rig.controller.is_active.is_set())
    rig.api.delete("old")
    time.sleep(0.1)
    assert (rig.bind("new", "roomy"), len(rig.claims())) == (standing_by, 1)

    rig.api.lease = {"holderIdentity": "own_1"}
    rig.await_claims()


def test_a_claim_that_a_former_leader_makes_late_is_freed(rig, client, monkeypatch):
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(lease, "_TRUSTED_SECONDS", 0.3)
    monkeypatch.setattr(controller, "_SOON_SECONDS", 0.1)
    rig.api.lease = {"holderIdentity": "own_1"}
    wait_until(rig.start(hostname="own").controller.is_active.is_set)

    client.adopt("roomy", containers(1), pod_consumer("late"))

    rig.await_claims()


def test_the_probes_port_has_no_verbs_and_stays_alive_in_an_outage(rig, gateway):
    gateway.down = True
    with server.serving_probes("127.0.0.1:0", rig.start(waits=False).controller) as url:
        calls = ("GET", "livez"), ("GET", "healthz"), ("POST", "bind")
        answers = [requests.request(m, f"{url}/{path}", timeout=30) for m, path in calls]

    assert [each.status_code for each in answers] == [200, 503, 404]
