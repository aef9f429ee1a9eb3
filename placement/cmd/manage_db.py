"""placement-manage db sync, version, stamp, online_data_migrations and verify."""

import argparse
import sys

from placement.cli.terminal import printable
from placement.cmd.tool import open_database, synced_database
from placement.conf.loading import Configuration
from placement.db import schema
from placement.db.connection import engines
from placement.service.verify import find_differences, repair

# An error's exit status, where 1 means that migrations are left or that differences were found.
FAILED = 2
_BAD_MAX_COUNT = 127


def sync(configuration: Configuration, _: argparse.Namespace) -> None:
    with open_database(configuration.settings) as database:
        database.write(schema.sync)
    url = engines.parse_url(configuration.settings.database.connection)
    print(f"The database {url.database} is at revision {schema.NEWEST_REVISION}.")


def version(configuration: Configuration, _: argparse.Namespace) -> None:
    with open_database(configuration.settings) as database:
        print(database.read(schema.current_revision))


def stamp(configuration: Configuration, arguments: argparse.Namespace) -> None:
    with open_database(configuration.settings) as database:
        database.write(schema.stamp, arguments.revision)


def migrate_data(configuration: Configuration, arguments: argparse.Namespace) -> int:
    """Check the schema, and report that no data needs migrating.

    `db sync` and `db import` leave no row in an older form.
    """
    count = arguments.max_count
    if count is not None and not (count.isdecimal() and int(count) > 0):
        print("placement-manage: --max-count must be a whole number above 0.", file=sys.stderr)
        return _BAD_MAX_COUNT
    with synced_database(configuration.settings):
        print("No data needs migrating.")
    return 0


def verify(configuration: Configuration, arguments: argparse.Namespace) -> int:
    """Print what differs between data and what is derived from it. Return 1 if any is left."""
    with synced_database(configuration.settings) as database:
        found = database.write(repair) if arguments.repair else database.read(find_differences)
    for each in found:
        note = " Mend it by hand." if not each.fix else " Repaired." if arguments.repair else ""
        print(printable(f"{each.description}.{note}"))
    left = sum(not (arguments.repair and each.fix) for each in found)
    if not found:
        print("The books agree.")
    elif arguments.repair:
        print(f"Differences repaired: {len(found) - left}. Left: {left}.")
    else:
        print(f"Differences: {left}. --repair mends {sum(bool(each.fix) for each in found)}.")
    return 1 if left else 0
