import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.support.helpers import wait_for
from tests.support.project import Project
from tests.support.servers import call, gunicorn, port_of

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["sqlite_dsn", "empty_postgres"])
def project(request, tmp_path):
    with Project(tmp_path, request.getfixturevalue(request.param)) as project:
        if request.param == "empty_postgres":
            project.run("-m", "liteq", "migrate")
        yield project


def copy(example, project):
    for path in (EXAMPLES / example).glob("*.py"):
        shutil.copy(path, project.folder)


def test_flask_purges_tokens_and_retries_its_webhook(project):
    copy("flask_app", project)
    receiver = project.spawn("receiver.py", 0)
    env = {"WEBHOOK_URL": f"http://127.0.0.1:{port_of(receiver)}/", "no_proxy": "*"}
    server = gunicorn(project, "app:app", env=env)
    port = port_of(server)

    assert call(port, "POST", "/tokens/ada?seconds=0")[0] == 201
    assert call(port, "POST", "/tokens/bob")[0] == 201
    project.wait_for_log(receiver, "204 for")
    wait_for(lambda: call(port, "GET", "/tokens") == (200, ["bob"]))
    server.terminate()

    assert server.wait(30) == 0
    answers = [line.partition("] ")[2] for line in receiver.log.read_text().splitlines()[1:]]
    event = '{"event": "token.expired", "owner": "ada"}'
    assert answers == [f"{status} for {event}" for status in (503, 503, 204)]
    assert project.app.counts()["dead"] == 0


def test_the_webhook_service_shares_its_receiver_among_tenants(project):
    copy("webhooks", project)
    receiver = project.spawn("receiver.py", 0)
    env = {"RECEIVER_URL": f"http://127.0.0.1:{port_of(receiver)}", "no_proxy": "*"}
    server = gunicorn(project, "app:app", env=env)
    port = port_of(server)

    project.app.pause("default")  # So that the small tenant's events come behind a backlog.
    assert call(port, "POST", "/acme/events", list(range(30))) == (202, {"jobs": 30})
    assert call(port, "POST", "/tiny/events", ["a", "b", "c"])[0] == 202
    edits = [call(port, "PUT", "/tiny/profile", {"name": name}) for name in "xyz"]
    assert edits == [edits[0]] * 3
    assert call(port, "POST", "/nobody/events", ["a"])[0] == 404
    status, complaint = call(port, "PUT", "/tiny/digest?cron=@yearly&tz=Mars")
    assert (status, b"Mars" in complaint) == (400, True)
    assert call(port, "PUT", "/tiny/digest?cron=@yearly&tz=Asia/Tokyo")[0] == 200
    project.app.admin.run_now("digest:tiny")
    assert call(port, "DELETE", "/tiny/digest") == (200, {"removed": True})
    project.app.resume("default")
    wait_for(lambda: project.app.counts()["done"] == 2 * 33 + 2)
    server.terminate()
    assert server.wait(30) == 0

    seen = re.findall(r"\] /(\S+) \((\d+) open\) (.*)", receiver.log.read_text())
    paths = [path for path, _, _ in seen]
    assert (paths.count("events/acme"), paths.count("digests/tiny")) == (30, 1)
    assert paths[: paths.index("events/tiny")].count("events/acme") < 20
    for path, places in (("events/acme", 4), ("events/tiny", 1)):
        assert max(int(count) for at, count, _ in seen if at == path) <= places
    assert [body for path, _, body in seen if path == "profiles/tiny"] == ['{"name": "z"}']
    usage = [Counter(json.loads(body)) for path, _, body in seen if path == "usage"]
    assert sum(usage, Counter()) == {"acme": 30, "tiny": 3}
    assert len(usage) < 33


def test_fastapi_counts_words(project):
    copy("fastapi_app", project)
    server = project.spawn("-m", "uvicorn", "app:app", "--port", 0)
    port = port_of(server)

    status, job = call(port, "POST", "/counts", {"text": "To be\nor not to be"})
    assert status == 202
    project.app.job(job["id"]).result(timeout=30)
    _, count = call(port, "GET", f"/counts/{job['id']}")
    assert (count["state"], count["words"]) == ("done", {"to": 2, "be": 2, "or": 1, "not": 1})
    assert call(port, "POST", "/counts", {"text": "a" * 100_001})[0] == 413
    assert [call(port, "GET", f"/counts/{id}")[0] for id in (999, -1, 10**30)] == [404] * 3

    server.terminate()
    server.wait(30)
    assert "Application shutdown complete" in server.log.read_text()
    assert project.app._core.store.workers.all() == []


def test_the_tour_shows_a_retry_a_schedule_and_a_killed_worker_in_one_screen(tmp_path):
    with Project(tmp_path, "") as project:
        output = project.run(EXAMPLES / "tour.py", env={"TMPDIR": str(tmp_path)})
    assert len(output.splitlines()) <= 24
    assert output.count("raised ConnectionError") == 2
    assert "attempt 3 returned 'sent to ada@example.com'" in output
    assert len(set(re.findall(r"checked for (.*)", output))) == 3
    first, second = re.findall(r"worker (\d+) begins", output)
    assert first != second
    assert f"kill -9 {first}," in output
    assert "attempt 2 returned 'rendered sunrise'" in output
    assert [path.name for path in tmp_path.iterdir()] == ["process-0.log"]
