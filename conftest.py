"""Under a bare `pytest --nbval`, a missing or stale run is an error and never starts training."""

import os

import pytest

from narith.settings import Settings


def pytest_configure(config):
    if config.getoption("nbval", False):
        os.environ.setdefault("NARITH_STORED_ONLY", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return Settings.from_environment().cores
