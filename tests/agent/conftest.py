from tests.support.processes.agents import site, sizes  # noqa: F401
