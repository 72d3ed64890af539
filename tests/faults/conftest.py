from tests.scenarios.conftest import site  # noqa: F401
