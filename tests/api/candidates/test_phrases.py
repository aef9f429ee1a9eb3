"""The words of errors that Nova's functional tests match."""

import pytest

from tests.support.calls.api import error_of, uuid_of

HOST = f"/resource_providers/{uuid_of('host')}"


@pytest.fixture(autouse=True)
def used_host(api):
    api.provider("host", VCPU=8)
    api.claim("server", {"host": {"VCPU": 1}})


def test_an_inventory_in_use(api):
    refusal = api.replace("host", "inventories", {}, expect=409)

    assert error_of(refusal)["detail"].startswith(
        "There was a conflict when trying to complete your request.\n\n update conflict: "
        f"Inventory for 'VCPU' on resource provider '{uuid_of('host')}' in use."
    )


def test_a_claim_of_a_class_that_the_provider_lacks(api):
    refusal = api.claim("other", {"host": {"DISK_GB": 1}}, expect=409)

    assert "Unable to allocate inventory: Inventory for 'DISK_GB'" in error_of(refusal)["detail"]


def test_a_reshape_without_inventories(api):
    refusal = api.post("/reshaper", {"inventories": {}, "allocations": {}}, expect=400)

    assert error_of(refusal)["detail"] == "inventories: It should be non-empty."


def test_a_provider_that_is_gone(api):
    refusal = api.get(f"/resource_providers/{uuid_of('gone')}", expect=404)

    assert f"No resource provider with uuid {uuid_of('gone')} found" in error_of(refusal)["detail"]


def test_deleting_a_provider_in_use(api):
    refusal = api.delete(HOST, expect=409)

    assert error_of(refusal)["detail"].startswith(
        f"Unable to delete resource provider {uuid_of('host')}: Resource provider has allocations."
    )
