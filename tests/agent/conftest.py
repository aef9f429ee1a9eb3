from tests.support.agents import site, sizes  # noqa: F401
