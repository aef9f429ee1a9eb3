"""Keeping the log of events current, and waiting for it to grow.

- `heartbeats`: the events of hosts that go down and come up.
- `sweep`: recording what time has changed, and trimming the log.
- `tail`: a page of events, for which a reader may wait.
"""
