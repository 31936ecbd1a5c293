"""A child process is replaced between jobs."""

import pytest

import liteq
from liteq._worker.options import resolve
from tests.support.helpers import sqlite_only

TASKS = """
leaked = []

@jobs.worker_lifespan
def lifespan():
    yield
    record("closed")

@jobs.task(executor="process", retries=0)
def leak(megabytes):
    leaked.append(b"x" * (megabytes * 10**6))
    return os.getpid()
"""


@sqlite_only
@pytest.mark.parametrize(
    ("flags", "env", "said"),
    [
        (["--max-child-jobs", "2"], {}, "has run 2 job(s)"),
        ([], {"LITEQ_MAX_CHILD_MEMORY": "150MB"}, "MB, and is replaced"),
    ],
)
def test_a_child_past_its_limit_closes_and_no_job_suffers(project, flags, env, said):
    project.write(TASKS)
    jobs = [project.enqueue("leak", megabytes) for megabytes in (0, 150, 0)]
    command = ["-m", "liteq", "worker", "myapp:jobs", "--burst", "--concurrency", "1", *flags]
    assert project.run(*command, env=env).count(said) == 1
    first, second, third = (job.result(timeout=0) for job in jobs)
    assert first == second != third
    assert {first, third} < {event["pid"] for event in project.events("closed")}


@pytest.mark.parametrize(
    ("given", "size"),
    [
        (5_000_000, 5_000_000),
        ("5000000", 5_000_000),
        ("500MB", 500 * 10**6),
        ("512 mib", 512 * 2**20),
        ("1.5G", 1500 * 10**6),
        ("2Gi", 2 * 2**30),
        ("200000kB", 200 * 10**6),
    ],
)
def test_a_size_is_read_as_people_write_it(given, size):
    assert resolve({"max_child_memory": given}, {}).max_child_memory == size


@pytest.mark.parametrize("given", [512, "512", 0, -1, True, 1.5, "lots", "5 MB each", "", "1iB"])
def test_a_size_with_no_unit_or_sense_is_refused(given):
    with pytest.raises(liteq.ConfigError, match=r"max_child_memory=.*such as 500MB"):
        resolve({"max_child_memory": given}, {})


def test_the_count_is_a_positive_number():
    assert resolve({}, {"LITEQ_MAX_CHILD_JOBS": "7"}).max_child_jobs == 7
    with pytest.raises(liteq.ConfigError, match="max_child_jobs=0"):
        resolve({"max_child_jobs": 0}, {})
