from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def in_process(monkeypatch):
    """Work in a thread of this process, to save starting workers."""
    monkeypatch.setattr("narith.runs.pools.pool", lambda settings, count: ThreadPoolExecutor(1))
