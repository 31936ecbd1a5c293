"""A small Django project, run through its own manage.py. The checks are in its `shop` app."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import liteq
from tests.support import released
from tests.support.project import Project

SOURCE = Path(__file__).parents[1] / "support" / "django_project"


@pytest.fixture(params=["sqlite", "postgres"])
def manage(request, tmp_path):
    shutil.copytree(SOURCE, tmp_path, dirs_exist_ok=True)
    if request.param == "sqlite":
        dsn = request.getfixturevalue("sqlite3_dsn")
        database = {"NAME": "jobs.db", "OPTIONS": {"transaction_mode": "IMMEDIATE"}}
    else:
        dsn = request.getfixturevalue("empty_postgres")
        params = psycopg.conninfo.conninfo_to_dict(dsn)
        database = {"NAME": params.pop("dbname"), "OPTIONS": params, "CONN_MAX_AGE": None}
    engine = {"sqlite": "sqlite3", "postgres": "postgresql"}[request.param]
    env = {"SHOP_DATABASE": json.dumps({"ENGINE": f"django.db.backends.{engine}", **database})}
    with Project(tmp_path, dsn) as project:
        yield lambda *args, **more: project.run("manage.py", *args, env=env | more)
    assert not (tmp_path / "imported").exists()


def test_a_day_in_production(manage):
    manage("shell", "--command", "from shop.day import main; main()")


def test_steps_inside_atomic_under_a_worker(manage):
    output = manage("shell", "--command", "from shop.day import steps; steps()")
    assert "Exception ignored" not in output


def test_workflows_wait_under_a_worker(manage):
    manage("shell", "--command", "from shop.day import waits; waits()")


def test_a_key_function_can_use_the_orm(manage):
    manage("shell", "--command", "from shop.day import keys; keys()")


def call(name):
    return "shell", "--command", f"from shop.production import {name}; {name}()"


@pytest.mark.parametrize("manage", ["sqlite"], indirect=True)
def test_the_failure_log_and_the_mail_to_admins_carry_the_exception(manage):
    manage(*call("failures"))


@pytest.mark.parametrize("manage", ["postgres"], indirect=True)
def test_rotated_credentials_are_picked_up(manage):
    assert "get_connection_params() raised TimeoutError" in manage(*call("rotation"))


def test_a_project_of_the_released_version_upgrades(manage):
    manage(*call("before_upgrade"), **released.environment())
    assert "manage.py migrate" in manage(*call("after_upgrade"))


def test_a_commands_dsn_wins_over_djangos_database(manage, tmp_path):
    manage("migrate")
    manage("shell", "--command", "from shop.tasks import add; add.enqueue(1)")
    with closing(liteq.App(tmp_path / "copy.db")) as copy:
        copy.enqueue_many(copy.ref("other").prepare() for _ in range(2))
    count = ["jobs", "--count", "--app", "liteq.contrib.django.project:default"]
    for more, expected in [([], "1"), (["--dsn", "copy.db"], "2")]:
        code = f"from liteq._cli import main; main({[*count, *more]})"
        assert manage("shell", "--command", code).split()[-1] == expected


def test_djangos_own_test_runner(manage, tmp_path):
    assert "Found 0 test" not in manage("test", "--noinput")
    assert not list(tmp_path.glob("*.db"))


def test_only_a_flush_empties_the_tables(manage):
    script = """
from django.core.management import call_command
from django.core.management.sql import emit_post_migrate_signal
from liteq.contrib.django import get_app
call_command("migrate", run_syncdb=True, verbosity=0)
get_app().ref("t").enqueue()
emit_post_migrate_signal(0, False, "default")
print("after the signal:", get_app().counts()["ready"])
call_command("flush", interactive=False)
print("after the flush:", get_app().counts()["ready"])
"""
    assert "after the signal: 1\nafter the flush: 0" in manage("shell", "--command", script)
