"""Connections and transactions on SQLite, PostgreSQL, MariaDB and MySQL.

Read in this order:

- `database`: `Database`, which runs a function as a transaction and retries it.
- `transaction`: what one transaction remembers between its statements.
- `trait_guard`: the check that no consumer's transaction writes a trait.
- `errors`: which driver errors mean a lost race, and which an outage.
- `engines`: URLs, connection pools and session settings.
- `fence`: what stops the servers of an older release after an upgrade.
- `standby`: what stops writes while PostgreSQL waits for its synchronous standby.
- `versions`: the oldest version of each engine.
- `driver`: the prepared statements and the read timeout that work below SQLAlchemy.
- `pipeline`: how PostgreSQL is sent those statements.
- `long_lists`: a list of any length at one moment, in batches.
- `combining`: several small writes in one round trip.
"""
