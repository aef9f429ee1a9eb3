"""What the agent learns from the kubelet that runs beside it.

`checkpoints` parses the kubelet's files. `devices` and `contradictions` compare them with the
host's devices and with its pool, and `watcher` carries all that from round to round.
"""
