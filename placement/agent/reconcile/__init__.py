"""Reconciliation: bringing the state that the service has recorded in line with the host.

Start with `reconciler`, which runs one round. Its steps are:

- `recorded` reads the host's tree from the service.
- `plan` merges that with the desired state, using the rules for CPUs in `cpu_changes`.
- `write` sends what differs, in a safe order.
- `sharing` updates the sharing providers that stand for network exports.
"""
