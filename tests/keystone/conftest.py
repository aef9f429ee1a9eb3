import pytest

from tests.keystone import stand_in
from tests.support.processes.servers import threaded_server


@pytest.fixture(scope="module")
def stand_in_url():
    with threaded_server(stand_in.app) as url:
        yield url
