"""The agent's correction of pods' CPUs, from the kubelet's checkpoint."""

import json

import pytest

from placement.agent.reporter import Reporter
from placement.client import Forbidden
from tests.support.calls.api import uuid_of
from tests.support.calls.pods import containers, pod_consumer

POD = uuid_of("pod")


def checkpoint(entries):
    return json.dumps(
        {"policyName": "static", "defaultCpuSet": "0", "entries": entries, "checksum": 1}
    )


@pytest.fixture
def report(site, tmp_path):
    """Writes the checkpoint and runs a round, on a host where the pod has two CPUs of node 0."""
    site.pool(reserved_cpus="0")
    site.machine()
    agent = Reporter(site.client, site.folder / "host0", "host0", 90, kubelet_dir=tmp_path)
    agent.report()
    site.admin.adopt("host0", containers(2), pod_consumer("pod"))

    def report(text):
        if text is not None:
            (tmp_path / "cpu_manager_state").write_text(text)
        return agent.report()

    return report


def cpus(site):
    return list(site.admin.get_consumer(POD)["cpus"].values())


@pytest.mark.parametrize("uid", [POD, POD.replace("-", "")], ids=["a pod", "a static pod"])
def test_a_pod_gets_the_cpus_that_the_kubelet_gave_it(site, report, uid):
    outcome = report(checkpoint({uid: {"setup": "2,6", "app": "2"}, "odd": {"app": "3"}}))

    assert outcome.changes == [f"pod {POD}: CPUs 1,5 -> 2,6."]
    assert cpus(site) == ["2,6"]
    assert report(None).changes == []


def test_a_bad_checkpoint_is_a_warning(site, report):
    whole = checkpoint({POD: {"app": "2,6"}})
    faults = {
        None: "Cannot read",
        "": "half written",
        whole[:-20]: "half written",
        "[]": "not in the form",
        checkpoint({POD: "2,6"}): "not in the form",
        checkpoint({POD: {"app": "6-2"}}): "not a CPU list",
        checkpoint({POD: {"": "2"}}): "is refused",
    }

    for text, words in faults.items():
        assert any(words in each and "cpu_manager_state" in each for each in report(text).warnings)
    assert (cpus(site), site.status("host0")["state"]) == (["1,5"], "up")


def test_an_agent_corrects_only_its_own_hosts_and_adopts_nothing(site):
    site.admin.create_provider("other")

    with pytest.raises(Forbidden):
        site.client.correct_pods("other", {POD: {"app": "1"}})
    with pytest.raises(Forbidden):
        site.client.adopt("host0", containers(1), pod_consumer("pod"))
