"""The log of what has changed: its `records`, the `cursors` into it, and its `sentences`."""
