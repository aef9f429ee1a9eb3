"""Taking in an agent's report of its host.

It is a three-way merge of the report, the record of the last report, and what is stored now. So
the agent changes only what it has reported, and what others have set stays. Read in this order:

- `transaction`: the whole operation, and its writes.
- `stored`: what the host's providers have now.
- `matching`: which stored provider each reported one is.
- `cpu_changes`: which changes of the CPUs wait for a drained host.
- `plan`: what else waits, and the state that each provider gets.
- `parents`: where each provider is to lie, among NUMA nodes and PCIe switches.
- `inventory_merge`: the merge of one provider's inventories.
- `exports`: the network exports, which many hosts report.
- `export_lookup`: which providers stand for an export.
- `export_overlaps`: which are offered of the exports that may be one space.
- `export_decisions`: what an operator says of those.
- `first_release`: taking over what an agent stored before there were reports.
"""
