"""What the commands show to a tenant of a host that others use."""

from tests.support.calls.api import uuid_of


def test_what_others_hold_is_shown_as_taken_and_without_names(api, gateway, run, data, monkeypatch):
    host = api.provider("host", PCPU=4, PGPU=1)
    api.put(f"/resource_providers/{host}/cpus", {"cores": [[0], [1], [2], [3]]}, expect=200)
    api.claim("mine", {"host": {"PCPU": 1}}, project="mine")
    api.claim("theirs", {"host": {"PCPU": 3}}, project="secret")
    run("reservation create --resources PGPU=1 --for 1h --project secret")
    gateway.roles = "tenant"
    monkeypatch.setenv("PLACEMENT_TOKEN", "ann:mine")

    shown, tree = data("provider show host"), run("tree")

    assert shown["consumers"] == {uuid_of("mine"): {"PCPU": 1}, "others": {"PCPU": 3}}
    assert shown["cpus"]["assigned_to_others"] == "1-3"
    assert "0 free of 4" in tree
    assert "0 free of 1, 1 booked" in tree
    assert uuid_of("theirs") not in str(shown)
