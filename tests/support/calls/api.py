"""A small client for the API, with builders for the state that a test starts from."""

import uuid

from placement.model.names import CUSTOM_PREFIX, canonical_uuid
from tests.support.reference.openapi import validate_response, version_of

NEWEST = "1.39"


def uuid_of(name):
    """Tests call providers, consumers and aggregates by name. A uuid stands for itself."""
    return canonical_uuid(name) or str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def credentials(version=NEWEST, roles="admin,service", token="admin"):
    """The headers of a noauth2 request. None leaves one out."""
    headers = {
        "Accept": "application/json",
        "OpenStack-API-Version": version and f"placement {version}",
        "X-Auth-Token": token,
        "X-Roles": roles,
    }
    return {name: value for name, value in headers.items() if value is not None}


def claim_body(allocations, generation=None, project="project", user="user", type="INSTANCE"):
    """One consumer's part of a write. `allocations` is {provider: {class: amount}}."""
    return {
        "allocations": {uuid_of(name): {"resources": held} for name, held in allocations.items()},
        "consumer_generation": generation,
        "project_id": project,
        "user_id": user,
        "consumer_type": type,
    }


def inventories_body(inventories):
    """Each inventory is a total, or a dict of its fields."""
    return {
        name: fields if isinstance(fields, dict) else {"total": fields}
        for name, fields in inventories.items()
    }


def error_of(response):
    (error,) = response.json["errors"]
    return error


class Api:
    """Calls return Flask's test response, checked against the API reference.

    `expect=` asserts its status.
    """

    def __init__(self, app):
        self.app = app
        self.names = {}

    def request(
        self,
        method,
        path,
        json=None,
        *,
        expect=None,
        version=NEWEST,
        roles="admin,service",
        token="admin",
        headers=None,
        **options,
    ):
        if json is not None:
            options["json"] = json
        headers = credentials(version, roles, token) | (headers or {})
        # A client for each call, so that threads can share this object.
        client = self.app.test_client(use_cookies=False)
        response = client.open(path, method=method, headers=headers, **options)
        assert expect in (None, response.status_code), (
            f"{method} {path} gave {response.status_code}, not {expect}: {response.text[:500]}"
        )
        answered = version_of(response.headers)
        validate_response(
            method, path, answered, response.status_code, response.headers, response.data
        )
        return response

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def put(self, path, json=None, **options):
        return self.request("PUT", path, json, **options)

    def post(self, path, json=None, **options):
        return self.request("POST", path, json, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def provider(self, name, parent=None, traits=(), aggregates=(), **inventories):
        """Create a provider, and the custom names that it needs. Returns its uuid."""
        identity = uuid_of(name)
        self.names[identity] = name
        body = {"name": name, "uuid": identity, "parent_provider_uuid": parent and uuid_of(parent)}
        generation = self.post("/resource_providers", body, expect=200).json["generation"]
        for route, symbols in (("traits", traits), ("resource_classes", inventories)):
            for symbol in symbols:
                if symbol.startswith(CUSTOM_PREFIX):
                    assert self.put(f"/{route}/{symbol}").status_code in (201, 204)
        parts = {
            "inventories": inventories_body(inventories),
            "traits": list(traits),
            "aggregates": [uuid_of(each) for each in aggregates],
        }
        for part, value in parts.items():
            if value:
                body = {part: value, "resource_provider_generation": generation}
                response = self.put(f"/resource_providers/{identity}/{part}", body, expect=200)
                generation = response.json["resource_provider_generation"]
        return identity

    def replace(self, provider, part, value, *, expect=200):
        """PUT a provider's inventories, traits or aggregates at its present generation."""
        body = {part: value, "resource_provider_generation": self.generation(provider)}
        return self.put(f"/resource_providers/{uuid_of(provider)}/{part}", body, expect=expect)

    def claim(self, consumer, allocations, *, expect=204, **fields):
        """PUT a consumer's allocations. `fields` are those of `claim_body`."""
        body = claim_body(allocations, **fields)
        return self.put(f"/allocations/{uuid_of(consumer)}", body, expect=expect)

    def set_enabled(self, provider, enabled):
        path = f"/resource_providers/{uuid_of(provider)}/status"
        return self.put(path, {"enabled": enabled}, expect=200)

    def generation(self, provider):
        return self.get(f"/resource_providers/{uuid_of(provider)}", expect=200).json["generation"]

    def usages(self, provider):
        path = f"/resource_providers/{uuid_of(provider)}/usages"
        return self.get(path, expect=200).json["usages"]

    def held_by(self, consumer):
        """{provider name: {class: amount}}"""
        return self.by_name(self.get(f"/allocations/{uuid_of(consumer)}", expect=200).json)

    def candidates(self, query, **options):
        return self.get(f"/allocation_candidates?{query}", expect=200, **options).json

    def offers(self, query, **options):
        """The candidates, each as {provider name: {class: amount}}, in the answer's order."""
        requests = self.candidates(query, **options)["allocation_requests"]
        return [self.by_name(each) for each in requests]

    def by_name(self, body):
        return {
            self.names.get(identity, identity): held["resources"]
            for identity, held in body["allocations"].items()
        }
