"""Requests that Schemathesis makes up from the OpenAPI document, both valid and not."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from placement.api.reference.document import openapi
from placement.api.reference.microversions import BY_NUMBER, at
from tests.support.calls.api import NEWEST, credentials, uuid_of
from tests.support.calls.scheduling import schedule
from tests.support.oracles.effort import EFFORT

# So that requests get past "not found".
EXISTING = {"uuid": uuid_of("host"), "consumer_uuid": uuid_of("job"), "resource_class": "PCPU"}


@pytest.mark.usefixtures("verified")
def test_no_request_is_a_server_error(api):
    api.provider("host", PCPU=8)
    schedule(api, {"PCPU": 1}, ["job"], ttl=3600)
    document = schemathesis.openapi.from_dict(at(openapi(), BY_NUMBER[NEWEST]))
    operations = [each.ok() for each in document.get_all_operations()]
    tried = set()

    for operation in sorted(operations, key=lambda each: each.method.upper() == "DELETE"):
        for mode in schemathesis.GenerationMode:

            @seed(1)
            @settings(
                max_examples=4 * EFFORT,
                database=None,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(
                operation.as_strategy(generation_mode=mode, headers=credentials()), st.booleans()
            )
            def send(case, as_made):
                if case.path_parameters and not as_made:
                    case.path_parameters |= {
                        k: v for k, v in EXISTING.items() if k in case.path_parameters
                    }
                case.headers = dict(credentials())
                response = case.call(app=api.app)
                tried.add(case.operation.label)
                assert response.status_code < 500, (case, response.text)

            try:
                send()
            except Unsatisfiable:
                assert mode is schemathesis.GenerationMode.NEGATIVE

    assert tried == {each.label for each in operations}
