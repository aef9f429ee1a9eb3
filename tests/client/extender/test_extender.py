"""The extender over HTTP, between the real service and a stand-in for the API server."""

import contextlib
import http.client
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from placement.kubernetes import cluster, pods, server
from placement.kubernetes.verbs import Verbs
from placement.kubernetes.verdicts import as_json
from placement.model.fleet.hardware import is_memory_class
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import (
    POD_SCOPE,
    SHARED_USER,
    USER,
    containers,
    node_fleet,
    pod_consumer,
    pod_spec,
)
from tests.support.processes.commands import wait_until
from tests.support.processes.control_plane import write_kubeconfig
from tests.support.processes.extender import CLASSES, NODES, Rig
from tests.support.processes.kube_api import ApiServer
from tests.support.storage.racing import race

pytestmark = pytest.mark.usefixtures("verified")


def needs(spec, qos="Guaranteed"):
    pod = pods.parse(ApiServer().add("pod", spec, qos), CLASSES)
    own = pods.only(pod.containers, lambda name: not is_memory_class(name))
    return [(dict(each.resources), each.is_init) for each in own]


def test_only_whole_cpus_of_guaranteed_pods_and_mapped_devices_count():
    devices = {"example.com/gpu": "2", "example.com/other": "1", "hugepages-2Mi": "1Gi"}
    first, sidecar = pod_spec(3, 1)["containers"]
    starting = [first, sidecar | {"restartPolicy": "Always"}]

    assert needs(pod_spec("2000m", "1500m", "1k", 0)) == [({"PCPU": n}, False) for n in (2, 1000)]
    assert needs(pod_spec(2), "Burstable") == []
    assert needs(pod_spec(2, resources={"limits": {"cpu": "2"}})) == []
    assert needs(pod_spec(2, limits=devices), "Burstable") == [({"PGPU": 2}, False)]
    assert needs(pod_spec("1m", initContainers=starting)) == [
        ({"PCPU": 3}, True),
        ({"PCPU": 1}, False),
    ]
    assert needs(pod_spec("1e30")) == [({"PCPU": 2**31 - 1}, False)]


def test_the_service_is_told_which_containers_are_sidecars():
    first, second, last = pod_spec(1, 1, 1)["containers"]
    spec = {"initContainers": [first, second | {"restartPolicy": "Always"}], "containers": [last]}

    sent = as_json(pods.parse(ApiServer().add("pod", spec, "Guaranteed"), CLASSES).containers)

    assert [(each["init"], each["sidecar"]) for each in sent] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_a_pod_is_filtered_claimed_bound_and_released(rig, client):
    client.apply(node_fleet("lax", 1, policy="best-effort"))
    pod = rig.start().api.add("pod", pod_spec(4))

    found = rig.filter("pod", [*NODES, "lax", "unknown"])
    scores = rig.post("prioritize", {"Pod": pod, "NodeNames": ["roomy", "lax"]})

    assert found.nodes == ["roomy", "lax", "unknown"]
    assert found.FailedAndUnresolvableNodes == {
        "split": "placement: no NUMA node has 4 exclusive CPUs"
    }
    assert scores == [{"Host": "roomy", "Score": 5}, {"Host": "lax", "Score": 5}]
    assert (rig.bind("pod", "roomy"), pod["spec"]["nodeName"]) == ("", "roomy")
    (held,) = client.consumers(user_id=USER, project_id="project", consumer_type="POD")
    assert (held["uuid"], list(held["cpus"].values())) == (uuid_of("pod"), ["0-3"])
    assert held["request"]["movable"] is False
    rig.api.delete("pod")
    rig.await_claims()


def test_what_needs_no_alignment_gets_no_claim(rig, client):
    shared = node_fleet("shared", 1, 1, gpus=[1], policy=POD_SCOPE)
    shared["pools"]["shared"]["cpu_manager_policy"] = "none"
    client.apply(shared)
    rig.start().api.add("fraction", pod_spec("2500m"))
    rig.api.add("elsewhere", pod_spec(4))
    rig.api.add("device", pod_spec(4, limits={"example.com/gpu": "1"}))

    errors = rig.bind("fraction", "split"), rig.bind("elsewhere", "x"), rig.bind("device", "shared")

    assert errors == ("", "", "")
    assert client.get_usages("project")["POD"] == {"PGPU": 1, "consumer_count": 1}


def test_racing_binds_fill_a_node_exactly(rig):
    rig.start()
    names = [rig.api.add(f"pod{n}", pod_spec(2))["metadata"]["name"] for n in range(6)]

    errors = race(*(lambda name=name: rig.bind(name, "roomy") for name in names))

    assert sorted(errors) == [""] * 4 + ["placement: node roomy no longer has room for the pod"] * 2
    rig.await_claims(
        **{name: "roomy" for name, error in zip(names, errors, strict=True) if not error}
    )


def test_a_claim_stays_exactly_if_the_pod_is_bound(rig):
    rig.start().api.add("pod", pod_spec(2))
    rig.api.faults += ["refused", "answer lost"]

    assert ("status 409" in rig.bind("pod", "roomy"), rig.claims()) == (True, {})
    assert rig.bind("pod", "roomy") == ""
    assert "bound to node roomy already" in rig.bind("pod", "split")
    assert "has ended or gone" in rig.bind("absent", "split")
    rig.await_claims(pod="roomy")


def test_a_start_brings_the_claims_in_line_and_frees_no_others(rig, client):
    for name in ("deleted", "unbound", "moved", "kept"):
        client.adopt("roomy", containers(1), pod_consumer(name))
    client.adopt("roomy", containers(1), pod_consumer("foreign", "kubernetes:other"))
    client.adopt("roomy", containers(1), pod_consumer("job") | {"consumer_type": "JOB"})
    client.set_quota("project", {"PCPU": 1})
    rig.api.add("unbound", pod_spec(1))
    for name, node in (
        ("moved", "split"),
        ("kept", "roomy"),
        ("old", "split"),
        ("foreign", "split"),
    ):
        rig.api.add(name, pod_spec(1, nodeName=node))
    mirror = {"kubernetes.io/config.mirror": uuid_of("static").replace("-", "")}
    rig.api.add("mirror", pod_spec(1, nodeName="split"), annotations=mirror)
    stuck = {"type": "PodScheduled", "message": "1 placement: no NUMA node"}
    rig.api.add("stuck", pod_spec(1))["status"]["conditions"] = [stuck]

    rig.start().api.delete("foreign")
    rig.api.add("late", pod_spec(1, nodeName="roomy"))

    on_roomy = dict.fromkeys(("kept", "foreign", "job", "late"), "roomy")
    rig.await_claims(moved="split", old="split", static="split", **on_roomy)
    rig.await_waking("stuck")


def test_two_clusters_with_the_same_names_keep_their_own_claims(rig, client, tmp_path):
    (tmp_path / "second").mkdir()
    second = rig.enter_context(Rig(client, tmp_path / "second"))
    for site, name in ((rig, "a"), (second, "b")):
        site.api.add(name, pod_spec(2, nodeName="roomy"))
        client.adopt("roomy", containers(2), pod_consumer(name, SHARED_USER))
    first_user, second_user = (f"kubernetes:{site.api.uid}" for site in (rig, second))

    rig.start(user=None)
    assert rig.owners() == {uuid_of("a"): first_user, uuid_of("b"): SHARED_USER}
    second.start(user=None)
    assert rig.owners() == {uuid_of("a"): first_user, uuid_of("b"): second_user}
    assert f"{first_user} has claims on roomy" in second.log[-1]
    second.api.delete("b")
    rig.await_claims(a="roomy")


@pytest.mark.parametrize("former", [SHARED_USER, "kubernetes:former"])
def test_a_claim_under_a_former_name_is_taken_over_as_it_is(rig, client, gateway, former):
    client.apply(node_fleet("lax", 1, policy="best-effort"))
    client.adopt("roomy", containers(4), pod_consumer("filler"))  # or both would be on node 0
    for name, node, spec in (
        ("aligned", "roomy", pod_spec(2, 1)),
        ("uncounted", "roomy", pod_spec("500m")),
        ("unpredicted", "lax", pod_spec(1)),
    ):
        wanted = containers(2, 1) if name == "aligned" else containers(1)
        client.adopt(node, wanted, pod_consumer(name, former))
        rig.api.add(name, spec | {"nodeName": node})
    client.delete_allocations(uuid_of("filler"))
    kept = "uuid", "allocations", "cpus", "numa_node_ids", "created_at"
    before = [[each[key] for key in kept] for each in client.consumers()]
    gateway.requests.clear()

    rig.start()

    assert [[each[key] for key in kept] for each in client.consumers(user_id=USER)] == before
    assert "DELETE" not in {each.method for each in gateway.requests}
    for name in list(rig.api.pods):
        rig.api.delete(name)
    rig.await_claims()


def test_a_shared_names_claim_is_freed_only_if_the_cluster_has_had_its_pod(rig, client):
    for name in ("ended", "deleted", "unbound", "moved", "unknown"):
        client.adopt("roomy", containers(1), pod_consumer(name, SHARED_USER))
    client.adopt("roomy", containers(1), pod_consumer("named", "kubernetes:other"))
    rig.api.add("ended", pod_spec(1, nodeName="roomy"))["status"]["phase"] = "Succeeded"
    for name in ("deleted", "named"):
        rig.api.add(name, pod_spec(1, nodeName="roomy"))
        rig.api.delete(name)
    rig.api.add("unbound", pod_spec(1))
    rig.api.add("moved", pod_spec(1, nodeName="split"))

    rig.start().await_claims(moved="split", unknown="roomy", named="roomy")

    assert any(f"does not have: {uuid_of('unknown')}. " in line for line in rig.log)
    assert rig.bind("unbound", "split") == ""


def test_without_the_right_to_events_it_starts_and_frees_nothing_unproven(rig, client):
    client.adopt("roomy", containers(1), pod_consumer("unknown", SHARED_USER))
    rig.api.events = None

    rig.start().await_claims(unknown="roomy")

    assert "Cannot list the events: status 403" in rig.log[0]


def test_a_node_that_has_not_been_reported_holds_up_no_other(rig, client):
    late = node_fleet("late", 4)
    client.set_pool("late", late["pools"]["late"])
    rig.api.add("old", pod_spec(1, nodeName="late"))
    pod = rig.start().api.add("pod", pod_spec(2))
    rig.api.delete("old")
    wait_until(lambda: "not been reported" in rig.filter("pod", ["late", "roomy"]).reasons["late"])

    points = rig.post("prioritize", {"Pod": pod, "NodeNames": ["late", "roomy"]})
    assert [each["Score"] for each in points] == [0, 10]
    assert "late" in rig.bind("pod", "late")
    assert (rig.filter("pod", ["late", "roomy"]).nodes, rig.bind("pod", "roomy")) == (["roomy"], "")


def test_nodes_get_points_in_the_order_of_the_default_strategy(rig, client):
    client.apply(node_fleet("node[1-2]", 64, 64))
    client.adopt("node1", containers(1), pod_consumer("job", "batch"))
    pod, nodes = rig.start().api.add("pod", pod_spec(1)), ["node1", "node2", "roomy"]
    placements = client.schedule({"containers": containers(1), "hosts": nodes})["placements"]

    points = rig.post("prioritize", {"Pod": pod, "NodeNames": nodes})

    assert {each["Host"]: each["Score"] for each in points} == {
        each["host"]["name"]: n for each, n in zip(placements, (10, 5, 0), strict=True)
    }


def test_an_annotation_cannot_free_another_pods_claim(rig):
    uid = str(uuid.uuid4())
    rig.api.add("victim", pod_spec(1, nodeName="roomy"))["metadata"]["uid"] = uid
    forged = {"kubernetes.io/config.mirror": uid.replace("-", "")}
    rig.start().api.add("forger", pod_spec(1, nodeName="roomy"), annotations=forged)

    rig.api.delete("forger")
    rig.api.add("last", pod_spec(1, nodeName="split"))

    wait_until(lambda: rig.claims() == {uid: "roomy", uuid_of("last"): "split"})


def test_a_change_of_a_pool_counts_at_once_for_the_pods_that_are_there(rig, client):
    (pool,) = node_fleet("roomy")["pools"].values()
    client.set_pool("roomy", pool | {"cpu_manager_policy": "none"})
    rig.api.add("device", pod_spec(4, limits={"example.com/gpu": "1"}, nodeName="roomy"))
    rig.api.add("cpus", pod_spec(4, nodeName="roomy"))
    rig.start().api.add("new", pod_spec(1))
    assert rig.filter("new").nodes == NODES

    client.set_pool("roomy", pool)

    assert rig.filter("new").nodes == ["split"]
    wait_until(lambda: client.get_usages("project")["POD"].get("PCPU") == 8)


def test_a_silent_watch_is_given_up(rig, monkeypatch):
    monkeypatch.setattr(cluster, "_WATCH_SECONDS", 0.1)  # the stand-in never ends a watch
    rig.api.add("pod", pod_spec(1, nodeName="roomy"))

    rig.start().api.delete("pod", is_seen=False)

    rig.await_claims()


def test_a_broken_watch_is_made_good_by_a_list(rig):
    rig.api.add("pod", pod_spec(1, nodeName="roomy"))
    rig.start().api.delete("pod", is_seen=False)
    wait_until(lambda: rig.api.is_watched)

    rig.api.break_watches()

    rig.await_claims()


def test_a_node_with_a_pod_that_cannot_be_adopted_gets_no_other(rig, client):
    client.adopt("split", containers(3), pod_consumer("job", "batch"))
    rig.api.add("old", pod_spec(3, nodeName="split"))
    rig.start().api.add("new", pod_spec(1))

    assert "cannot be recorded yet" in rig.filter("new").reasons["split"]
    assert "cannot be recorded yet" in rig.bind("new", "split")
    assert "Cannot adopt pod project/old" in rig.log[0]
    client.delete_allocations(uuid_of("job"))
    rig.await_claims(old="split")


def test_a_pending_pod_is_woken_once_it_would_fit(rig, client):
    rig.api.add("running", pod_spec(4, 4, nodeName="roomy"))
    rig.start().api.add("big", pod_spec(4))
    rig.api.add("small", pod_spec(2))
    client.set_quota("project", {"PCPU": 9})

    assert "quota of project project is 9 exclusive CPUs" in rig.filter("small").reasons["split"]
    rig.filter("big")
    client.delete_quota("project")
    rig.await_waking("small")
    assert "annotations" not in rig.api.pods["big"]["metadata"]
    rig.api.delete("running")
    rig.await_waking("big")


def test_pods_that_may_not_be_changed_keep_no_other_asleep(rig, client):
    client.set_quota("project", {"PCPU": 0})
    rig.start().api.frozen = {f"stuck{number}" for number in range(10)}  # as many as are woken
    for name in (*rig.api.frozen, "last"):
        rig.api.add(name, pod_spec(1), creationTimestamp="2" if name == "last" else "1")
        rig.filter(name)

    client.delete_quota("project")

    rig.await_waking("last")
    assert sum("Cannot wake pod project/stuck" in line for line in rig.log) == 10


def test_an_outage_holds_up_only_the_pods_that_need_alignment(rig, gateway):
    rig.api.add("ending", pod_spec(1, nodeName="roomy"))
    rig.start().api.add("aligned", pod_spec(1))
    rig.api.add("plain", pod_spec("500m"))
    gateway.down = True

    assert set(rig.filter("aligned").reasons.values()) == {
        "placement: the service is not answering"
    }
    assert rig.bind("aligned", "roomy") == "placement: the service is not answering"
    assert (rig.filter("plain").nodes, rig.bind("plain", "split")) == (NODES, "")
    rig.api.delete("ending")
    gateway.down = False
    rig.await_waking("aligned")
    rig.await_claims()


def test_a_claim_whose_answer_was_lost_is_freed(rig, gateway):
    rig.start().api.add("pod", pod_spec(1))
    gateway.losses.append("POST")

    assert "not answering" in rig.bind("pod", "roomy")
    rig.await_claims()


def test_it_is_healthy_only_once_it_has_adopted(rig, gateway):
    gateway.down = True
    rig.start(waits=False).api.add("pod", pod_spec(1))

    assert requests.get(f"{rig.url}/healthz", timeout=30).status_code == 503
    assert rig.filter("pod", ["any"]).nodes == []
    gateway.down = False
    wait_until(lambda: requests.get(f"{rig.url}/healthz", timeout=30).ok)


def test_a_verdict_is_used_again_only_where_many_nodes_fit(rig, client, gateway):
    client.apply(node_fleet("node[1-100]", 2))
    nodes = [f"node{number}" for number in range(1, 101)]
    rig.start()

    def calls_for(name, some):
        rig.api.add(name, pod_spec(2))
        passing = rig.filter(name, some).nodes
        return len(passing), sum(each.path == "/schedule/verdicts" for each in gateway.requests)

    assert calls_for("a", nodes) == calls_for("again", nodes) == (100, 1)
    assert rig.bind("a", "node1") == ""
    rig.api.add("b", pod_spec(2))
    assert "no longer has room" in rig.bind("b", "node1")
    assert (calls_for("c", nodes), calls_for("d", nodes)) == ((99, 2), (99, 3))


def test_a_sample_is_of_the_nodes_that_fit(rig):
    rig.start(sample=2).api.add("pod", pod_spec(4))

    passing = rig.filter("pod", [*NODES, "a", "b"]).nodes

    assert len(passing) == len({"roomy", "a", "b"}.intersection(passing)) == 2


def test_a_malformed_request_is_named(rig):
    pod = rig.start().api.add("pod", pod_spec(1))

    assert "nodeCacheCapable" in rig.post("filter", {"Pod": pod, "Nodes": {"items": []}})["Error"]
    assert "KeyError('Pod')" in rig.post("filter", {"NodeNames": []})["Error"]
    assert "is not text" in rig.post("filter", {"Pod": pod, "NodeNames": [1]})["Error"]
    assert "malformed" in rig.post("bind", [])["Error"]
    assert "no pod has such a name" in rig.bind("../x\n", "roomy")


def test_with_tls_only_a_client_with_a_certificate_is_served(rig, tmp_path, caplog):
    pem = str(tmp_path / "both.pem")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    url = rig.start(server.tls_context(pem, None, pem)).url

    with socket.create_connection(("127.0.0.1", url.rpartition(":")[2])):  # it holds up no other
        assert requests.get(f"{url}/healthz", cert=pem, verify=pem, timeout=30).ok
    with pytest.raises(OSError):
        requests.get(f"{url}/healthz", verify=pem, timeout=30)
    wait_until(lambda: "PEER_DID_NOT_RETURN_A_CERTIFICATE" in caplog.text)


def test_calls_that_wait_delay_no_other(rig, monkeypatch):
    everyone = threading.Barrier(100, timeout=60)

    def bind(self, arguments):
        return {"Error": everyone.wait()}

    monkeypatch.setattr(Verbs, "bind", bind)
    rig.start()

    with ThreadPoolExecutor(100) as scheduler:
        answers = scheduler.map(rig.bind, ["pod"] * 100, ["roomy"] * 100)

    assert sorted(answers) == list(range(100))


def test_one_connection_takes_many_calls_and_a_chunked_body(rig):
    connection = http.client.HTTPConnection(rig.start().url.removeprefix("http://"), timeout=30)
    connection.auto_open = False
    connection.connect()

    with contextlib.closing(connection):
        for body in (b"{}", iter([b"{", b"}"])):
            connection.request("POST", "/filter", body)
            assert b"nodeCacheCapable" in connection.getresponse().read()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--bind 0.0.0.0:0", "any address but loopback needs"),
        ("--bind 8779", "give HOST:PORT"),
        ("--tls-cert-file x", "needs both"),
        ("--tls-cert-file x --client-ca-file y", "Cannot use x, y"),
        ("--resource cpu=PCPU", "not an extended resource"),
        ("--resource a/b=PGPU --resource a/b=VGPU", "two classes"),
        ("--lease a", "'a' is not a namespace and a name"),
        ("--bind 127.0.0.1:0 --probes 8780", "--probes 8780: give HOST:PORT"),
        ("--cluster 'a b'", "'a b' is not"),
        ("--kubeconfig absent", "Cannot use absent"),
        ("--kubeconfig README.md", "Cannot use README.md"),
    ],
)
def test_a_bad_option_is_named(attempt, tmp_path, options, words):
    kubeconfig = write_kubeconfig(
        tmp_path / "kubeconfig", {"server": "http://127.0.0.1:1"}, "token"
    )

    result = attempt(f"kube-extender --kubeconfig {kubeconfig} {options}")

    assert (bool(result.status), words in result.err) == (True, True), result.err


@pytest.mark.usefixtures("rig")
def test_the_command_adopts_a_pod(data, attempt):
    wanted = "schedule --adopt --container app --resources PCPU=4 --claim"

    assert data(f"{wanted} --host split")[0]["cpus"] == {"app": "0-3"}
    assert "--host and one --consumer" in attempt(wanted).err
    assert "not --required" in attempt(f"{wanted} --required HW_NUMA_ROOT").err
