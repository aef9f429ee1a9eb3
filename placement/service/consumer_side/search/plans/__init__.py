"""POST /plans. `planning` runs `engine.moves`, to which `records` and `goals` show the snapshot."""
