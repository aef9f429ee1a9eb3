"""`python -m tests.cluster.with_mysql MYSQLD COMMAND...` runs COMMAND beside a new MySQL server.

The server keeps MySQL's defaults, except that it does not wait for the disk.
"""

import contextlib
import getpass
import os
import subprocess
import sys
from pathlib import Path

from tests.cluster.nodes import Node, free_ports


def main(mysqld, *command):
    (port,) = free_ports(1)
    account = getpass.getuser()
    with contextlib.closing(Node(account, f"mysql://root@127.0.0.1:{port}/mysql")) as node:
        server = [
            *(Path(mysqld).resolve(), "--no-defaults", f"--user={account}"),
            *(f"--datadir={node.data}", f"--socket={node.folder}/socket", "--mysqlx=off"),
            *("--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"),
        ]
        node.run(*server, "--initialize-insecure")
        node.process = node.spawn(*server, "--bind-address=127.0.0.1", f"--port={port}")
        node.wait_until("SELECT 1", (1,))
        variables = {"PLACEMENT_TEST_ENGINE": "mysql", "PLACEMENT_TEST_MYSQL": node.url}
        return subprocess.call(command, env=os.environ | variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
