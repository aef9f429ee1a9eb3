"""How long the generated and racing tests go on."""

import os

EFFORT = int(os.environ.get("PLACEMENT_TEST_EFFORT", "1"))
