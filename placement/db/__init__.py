"""The database layer: tables, transactions, and the SQL that finds trees for a request.

Read in this order:

- `tables`: the schema, and which columns are derived from others.
- `connection/`: connections, and transactions that are retried.
- `locks`: the locks that a write takes, and their order.
- `tree_rows`: reading whole trees.
- `closing`: the last writes of a transaction, which store its trees and charge the quotas.
- `events/`: writing the log of events.
- `sql/`: the expressions from which statements are built.
- `search/`: finding and loading the trees that could serve a request.
- `timestamps`: the present, by the database's clock.
- `clock_watch`: what happens when that clock jumps.
- `schema`: creating and migrating the tables.
- `readiness`: the health check, and the wait for the server at start-up.
"""
