"""How long the generated and racing tests go on."""

import os

EFFORT = int(os.environ.get("PLACEMENT_TEST_EFFORT", "1"))


def seeds(usual):
    """The seeds of a property test. PLACEMENT_TEST_SEEDS gives another number of them."""
    return range(int(os.environ.get("PLACEMENT_TEST_SEEDS", usual * EFFORT)))
