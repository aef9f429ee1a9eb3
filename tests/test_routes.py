"""Every route is guarded, or is one of the few that hold no data."""

import pytest

from placement.api import policy, routes
from tests.support.route_table import GUARDED, send


def test_only_the_open_routes_lack_a_rule():
    rules = {rule.name for rule in policy.default_rules()}

    assert [each.path for each in GUARDED if each.rule not in rules] == []


def test_flask_serves_nothing_outside_the_route_table(api):
    served = {rule.endpoint for rule in api.app.url_map.iter_rules()}

    assert served == {endpoint.path for endpoint in routes.ALL}


@pytest.mark.parametrize(
    ("credentials", "status"),
    [({"token": None}, 401), ({"token": "guest", "roles": "member"}, 403)],
)
def test_every_guarded_route_refuses_a_stranger(api, credentials, status):
    statuses = {(e.method, e.path): send(api, e, **credentials).status_code for e in GUARDED}

    assert statuses == dict.fromkeys(statuses, status)


def test_a_reader_cannot_smuggle_another_project_into_the_usages_query(api):
    reader = {"token": "guest:mine", "roles": "reader"}

    api.get("/usages?project_id=mine", expect=200, **reader)
    api.get("/usages?project_id=mine&project_id=theirs", expect=403, **reader)
