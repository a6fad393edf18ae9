"""The default number of jobs keeps within the limits that a process is given."""

import os
import subprocess
import sys

import pytest

from narith import settings

GB = 10**9


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": GB}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": GB}),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": GB}),
    ],
)
def test_a_control_groups_memory_limit_is_found(tmp_path, groups, files):
    paths = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, text in (paths | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert settings.usable_memory(tmp_path) == GB


@pytest.mark.parametrize(
    ("memory", "asked", "jobs"), [(0.5, 0, 1), (2, 0, 2), (64, 0, 16), (2, 5, 5)]
)
def test_memory_limits_the_default_jobs(monkeypatch, memory, asked, jobs):
    monkeypatch.setattr(settings, "usable_cores", lambda: 16)
    monkeypatch.setattr(settings, "usable_memory", lambda: int(memory * GB))
    assert settings.Settings(jobs=asked).cores == jobs


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_taskset_limits_the_commands_jobs(monkeypatch):
    monkeypatch.delenv("NARITH_JOBS", raising=False)
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from narith.cli import commands as c; print(c._jobs(c.parser().parse_args(['verify'])))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
