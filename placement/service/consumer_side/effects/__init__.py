"""What a ChangeSet would do to the records. The ledger stores that, and a snapshot can show it.

Nothing here locks or writes. Read in this order:

- `before`: the consumers that it names, as they are.
- `copies`: the same for reservations' copies, with what becomes of each.
- `holds`: what passes between victims and the holds that wait for them.
- `effect`: its net change of each inventory and quota, and the trees afterwards.
- `cpu_choice`: which CPU ids each consumer then has.
"""
