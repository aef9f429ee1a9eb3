"""The methods that read and retire whole trees."""

from placement.client import shapes
from tests.support.reference.shaped import shaped


def test_trees_usage_and_retiring(api, client):
    host = api.provider("host", VCPU=4)
    api.provider("other")
    api.claim("guest", {"host": {"VCPU": 1}})

    tree, _ = client.trees(page_size=1)
    (summary,) = client.tree_summaries(search="hos")

    assert shaped(shaped(tree, shapes.Tree)["providers"][0], shapes.TreeProvider)["uuid"] == host
    assert shaped(summary, shapes.TreeSummary)["uuid"] == host
    assert shaped(client.fleet_usage()[0], shapes.PoolUsage)["free"] == 3
    assert shaped(client.retire(host, force=True), shapes.Retirement)["providers"] == 1


def test_any_number_of_names_fits_the_request_line(api, client, gateway):
    api.provider("compute-1")
    api.provider("compute-999")

    found = client.trees(f"compute-{number}" for number in range(1000))

    assert [tree["name"] for tree in found] == ["compute-1", "compute-999"]
    assert max(len(request.query_string) for request in gateway.requests) < 2000
