"""How leases are found when many run out at once, before the engine has statistics of them."""

import pytest

from placement.service.consumer_side.ledger import expiry
from tests.support.calls.scheduling import age_leases, schedule
from tests.support.storage import plans

pytestmark = pytest.mark.engine

LEASES = 1000


def test_a_batch_of_leases_is_not_looked_up_among_all_that_have_run_out(api, database):
    api.provider("host", VCPU=LEASES)
    schedule(api, {"VCPU": 1}, [f"job {number}" for number in range(LEASES)], ttl=600)
    age_leases(database, 601)

    with plans.captured(database) as statements:
        held = database.read(expiry.holdings)

    assert len(held) == LEASES
    of_a_batch = statements[-1]
    assert "allocations" in of_a_batch.text
    assert [keys for _, keys in plans.searches(of_a_batch) if "expires_at" in keys] == []
