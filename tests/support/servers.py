"""Web servers on loopback, and what the tests ask of them and of their processes."""

import http.client
import json
import re
import subprocess
from contextlib import closing

from tests.support.helpers import wait_for


def gunicorn(project, *args, env=None):
    flags = ("--bind", "127.0.0.1:0", "--no-control-socket")
    return project.spawn("-m", "gunicorn", *flags, *args, env=env)


def port_of(process):
    """The port that a server says it has bound."""

    def announced():
        assert process.poll() is None, process.log.read_text()
        return re.search(r"http://127\.0\.0\.1:(\d+)\s", process.log.read_text())

    return int(wait_for(announced)[1])


def call(port, method, path, body=None):
    """The status and the JSON of the answer."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        headers = {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read()
    return response.status, json.loads(text) if response.status < 400 else text


def slots(project):
    """The pid in each slot, as the store has it."""
    rows = project.app._core.store.workers.all()
    return {row.record.slot: row.profile.pid for row in rows if row.record.slot}


def is_running(pid):
    """A zombie is not: in a container, nobody may be there to reap an orphan."""
    found = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return found.stdout.strip()[:1] not in ("", "Z")
