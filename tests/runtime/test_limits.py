"""Threads and memory follow the limits of a container, whose files are imitated here."""

import os

import psutil
import pytest

from sortal.runtime import limits
from sortal.runtime.threads import thread_count


@pytest.fixture
def container(tmp_path, monkeypatch):
    def write(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    limits._cpu_quotas.cache_clear()
    yield write
    limits._cpu_quotas.cache_clear()


@pytest.mark.parametrize(
    ("own", "files", "threads"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("2:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": 500, "cpu/cpu.cfs_period_us": 1000}, 1),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}, 64),
    ],
)
def test_threads(container, own, files, threads):
    container(own, files)
    assert thread_count() == threads


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 5000}),
        ("0::/a/b", {"a/memory.max": 5000, "a/b/memory.max": "max"}),
        ("4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 5000}),
    ],
)
def test_memory(container, own, files):
    container(own, files)
    assert limits.memory_bytes() == 5000


def test_memory_is_measured_without_sysconf(container, monkeypatch):
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert limits.memory_bytes() == psutil.virtual_memory().total
