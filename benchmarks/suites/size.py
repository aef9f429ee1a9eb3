from collections.abc import Iterator

from benchmarks import machine, shapes
from benchmarks.lab import Lab
from benchmarks.report import Row

_HOSTS = 5000
_BYTES = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()",
    "postgresql": "SELECT pg_database_size(current_database())",
    **dict.fromkeys(
        ("mariadb", "mysql"),
        "SELECT SUM(data_length + index_length) FROM information_schema.tables "
        "WHERE table_schema = DATABASE()",
    ),
}


def run(lab: Lab) -> Iterator[Row]:
    """The size of a newly imported database of four-node hosts, with its indexes."""
    with Lab(lab.engine).site(shapes.numa, lab.scaled(_HOSTS)) as site:
        yield {
            "Four-node hosts": len(site.fleet.hosts),
            "Allocations": site.fleet.rows["allocations"],
            "MB": int(machine.ask_database(site.url, _BYTES[lab.engine])) / 10**6,
        }
