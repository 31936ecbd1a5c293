"""Commands on a narrow terminal, on a shared file, and as a container's first process."""

import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

import liteq
from liteq._cli import main
from tests.support.helpers import sqlite_only
from tests.support.operating import cli, cli_json, opened
from tests.support.project import Project

TEXT = "é日😀"


@sqlite_only
@pytest.mark.parametrize("encoding", ["latin-1", "cp1251", "shift_jis"])
def test_text_that_the_terminal_cannot_encode_is_escaped(app, dsn, encoding):
    def run(*args):
        arguments = [*map(str, args), "--dsn", dsn]
        result = CliRunner(charset=encoding).invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    job = app.ref(TEXT).using(queue=TEXT).enqueue(TEXT)
    escaped = TEXT.encode(encoding, "backslashreplace").decode(encoding)
    for command in (["status"], ["jobs"], ["show", job.id], ["pause", TEXT]):
        assert escaped in run(*command)
    assert json.loads(run("status", "--json"))["queues"][0]["name"] == TEXT


@pytest.fixture
def shared_file(sqlite_dsn, sqlite3_dsn):
    with opened(sqlite3_dsn) as app:
        app.ref("ship").enqueue()
    return sqlite_dsn


def test_commands_find_the_driver_of_a_shared_file(shared_file):
    assert cli_json("status", "--dsn", shared_file)["counts"]["ready"] == 1
    cli("enqueue", "ship", "--dsn", f"sqlite:///{shared_file}?lock_timeout=5")
    assert "2 ready" in cli("status", env={"LITEQ_DSN": shared_file})
    with opened(shared_file) as app, pytest.raises(liteq.ConfigError, match="driver=sqlite3"):
        app.counts()


def test_a_shared_file_moves_by_its_plain_path(shared_file, empty_postgres):
    cli("migrate", "--dsn", empty_postgres)
    assert "Moved 1 job" in cli("move", shared_file, empty_postgres)
    assert "Lifted the fence" in cli("move", "--unfence", shared_file)


def test_the_first_process_obeys_a_sigterm_during_the_import(tmp_path, sqlite_dsn):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("Needs Linux's user and PID namespaces.")
    with Project(tmp_path, sqlite_dsn) as project:
        project.write("""
            record("importing")
            try:
                signal.raise_signal(signal.SIGTERM)
            except BaseException:
                pass
            record("went on")
        """)
        command = [*unshare, sys.executable, "-m", "liteq", "worker", "myapp:jobs", "--burst"]
        subprocess.run(command, cwd=tmp_path, timeout=60, check=True)
        assert [(e["event"], e["pid"]) for e in project.events()] == [("importing", 1)]
