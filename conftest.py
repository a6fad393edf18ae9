"""Under a bare `pytest --nbval`, a missing or stale run is an error and never starts training."""

import os


def pytest_configure(config):
    if config.getoption("nbval", False):
        os.environ.setdefault("NARITH_STORED_ONLY", "1")
