"""GET /consumers?search=, which finds consumers by what a person remembers of them."""

from urllib.parse import urlencode

from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import schedule_body

PROJECTS = {"Web-1": "shop", "web_2": "Österreich", "50%": "shop"}  # by the consumer's name
SEARCHES = {
    "WEB": ["Web-1", "web_2"],
    "b_": ["web_2"],
    "%": ["50%"],
    "Sho": ["50%", "Web-1"],
    "öSTER": ["web_2"],
    uuid_of("50%").upper(): ["50%"],
    uuid_of("50%")[:8]: ["50%"],
    uuid_of("50%")[:7]: [],
    "ö" * 300: [],
}


def test_a_search_finds_names_projects_and_uuids_and_keeps_a_tenant_to_its_own(api):
    api.provider("host", VCPU=8)
    for name, project in PROJECTS.items():
        consumer = {"uuid": uuid_of(name), "name": name, "project_id": project, "user_id": "u"}
        api.post("/schedule", schedule_body({"VCPU": 1}) | {"consumers": [consumer]}, expect=200)

    def found(text, **caller):
        answer = api.get(f"/consumers?{urlencode({'search': text})}", expect=200, **caller)
        return sorted(each["name"] for each in answer.json["consumers"])

    assert {text: found(text) for text in SEARCHES} == SEARCHES
    assert found("web", token="ann:shop", roles="tenant") == ["Web-1"]
    assert found(uuid_of("web_2"), token="ann:shop", roles="tenant") == []
