"""Looking for capacity, claiming it and releasing it. Nothing here writes a trait.

A use case returns a `ChangeSet` (model/changes.py), and the driver commits it. The folders are
layers, and each imports only those below it:

- `operations/`: the use cases, with a file for each subject.
- `placing/`: the driver, and the steps that use cases share.
- `search/`, which never writes, and `ledger/`, the only writer, which never searches.
- `effects/`: what a change set would do to the records.

Plain reads of consumers, reservations, quotas and the history are in `service/reads/`.
"""
