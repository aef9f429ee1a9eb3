"""POST /plans. `planning` has the two goals, and `records` shows the fleet to `engine.moves`."""
