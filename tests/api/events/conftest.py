import pytest

from tests.support.calls.events import Reader


@pytest.fixture(autouse=True)
def _verified(verified):
    pass


@pytest.fixture
def log(api):
    """A reader that starts after the host `host`, with 8 VCPU, and its child `slot` were made."""
    api.provider("host", traits=["COMPUTE_NODE"], VCPU=8)
    api.provider("slot", "host", FPGA_CONTEXT=1)
    return Reader(api)
