"""Every Python block of the manual runs, on a real store.

A page's blocks are joined in order, as `page.py`. One that begins with a comment such as
`# shop/tasks.py` goes to that file. Where a block is a fragment, or only defines a function,
`AROUND` has the code that comes before and after the page's own.
"""

import re
from collections import defaultdict
from textwrap import dedent

import pytest

from tests.manual.pages import PAGES, ROOT
from tests.support.project import Project

BLOCKS = "<blocks>"
BURST = "liteq.Worker(jobs).run(burst=True)"
MYAPP = f"import liteq\njobs = liteq.App()\n{BLOCKS}"

AROUND = {
    "README.md": {"page.py": "import runpy; runpy.run_path('myapp.py', run_name='__main__')"},
    "docs/tasks.md": {
        "page.py": f"""
        {BLOCKS}
        gone, snoozing = charge.enqueue(404), charge.enqueue(429)
        {BURST}
        assert (gone.info().state, snoozing.info().state) == ("dead", "waiting")
        assert gone.info().metadata == {{"request_id": None}}
        assert jobs.counts()["done"] == 5
        """
    },
    "docs/values.md": {
        "page.py": f"""
        {BLOCKS}
        job = jobs.task(with_db(lambda db, n: [db, n]), name="query").enqueue(1)
        {BURST}
        assert job.result() == ["a connection", 1]
        """
    },
    "docs/schedules.md": {
        "page.py": f"""
        {BLOCKS}
        jobs.load_schedule("schedule.yml")
        assert len(jobs.admin.schedules()) == 5
        """
    },
    "docs/flow-control.md": {
        "page.py": f"""
        {BLOCKS}
        last = [export.enqueue("a", 1), sync.enqueue("a"), deliver.enqueue("a", {{}})]
        last.append(refresh.enqueue(1))
        {BURST}
        assert [job.info().state for job in last] == ["done"] * 4
        assert indexed.result(0) == "indexed 7"
        """
    },
    "docs/workflows.md": {
        "page.py": f"""
        {BLOCKS}
        last = [square.enqueue(2), fulfil.enqueue(7), export.enqueue(3)]
        {BURST}
        assert [job.info().state for job in last] == ["done"] * 3
        assert list(jobs.admin.steps(last[1])) == ["charge", "mail"]
        """
    },
    "docs/waiting.md": {
        "page.py": f"""
        {BLOCKS}
        from starlette.testclient import TestClient
        job = export.using(delay=0.3).enqueue(3)
        with liteq.Worker(jobs):
            stream = TestClient(app).get(f"/jobs/{{job.id}}/progress").text
        last = json.loads(stream.split("data: ")[-1])
        assert last == {{"state": "done", "progress": [3, 3], "text": "Wrote row 3"}}
        """
    },
    "docs/transactions.md": {
        "page.py": f"""
        {BLOCKS}
        import asyncio
        from sqlalchemy.ext.asyncio import create_async_engine

        async def main():
            engine = create_async_engine("sqlite+aiosqlite:///shop.db")
            async with AsyncSession(engine) as session:
                await reship(session, 4)
            await engine.dispose()

        asyncio.run(main())
        [delayed] = jobs.admin.jobs(state="waiting")
        refund(session, delayed.id)
        db = sqlite3.connect("shop.db")
        db.executescript("CREATE TABLE accounts AS SELECT 1 AS id, 0 AS balance")
        credit.enqueue(1)
        {BURST}
        assert db.execute("SELECT balance FROM accounts").fetchall() == [(5,)]
        assert (jobs.counts()["done"], jobs.counts()["cancelled"]) == (4, 1)
        """
    },
    "docs/deployment.md": {
        "myapp.py": MYAPP,
        "page.py": f"""
        from contextlib import nullcontext
        from django.conf import settings
        from myapp import jobs
        settings.configure()
        my_lifespan = lambda app: nullcontext()
        {BLOCKS}
        from starlette.testclient import TestClient
        assert callable(post_worker_init)
        for asgi in (app, application):
            with TestClient(asgi):
                assert jobs.ref("mail.send").enqueue("ann").result(timeout=30) is None
        """,
    },
    "docs/commands.md": {
        "page.py": f"""
        import liteq
        jobs = liteq.App()
        jobs.task(lambda: None, name="send", queue="mail").enqueue()
        {BURST}
        {BLOCKS}
        """
    },
    "docs/dashboard.md": {
        "page.py": f"""
        import os, flask, liteq
        from starlette.applications import Starlette
        from starlette.testclient import TestClient
        os.environ["OPS_PASSWORD"] = "secret"
        jobs = liteq.App()
        jobs.counts()
        app = Starlette()
        <block>
        client = TestClient(app, "http://example.com")
        assert client.get("/ops/", auth=("", "secret")).status_code == 200

        app = flask.Flask("shop")
        <block>
        page = app.test_client().get("/ops/", auth=("", "secret"))
        assert page.status_code == 200

        from starlette.authentication import AuthCredentials
        app = Starlette()
        {BLOCKS}
        async def signed_in(scope, receive, send):
            await app(scope | {{"auth": AuthCredentials(["staff"])}}, receive, send)
        assert TestClient(signed_in, "http://localhost").get("/ops/").status_code == 200
        """
    },
    "docs/metrics.md": {
        "myapp.py": f"{MYAPP}\njobs.counts()",
        "page.py": f"""
        {BLOCKS}
        assert REGISTRY.get_sample_value("liteq_store_up") == 1
        """,
    },
    "docs/testing.md": {
        "page.py": f"""
        {BLOCKS}
        if __name__ == "__main__":
            import pytest
            raise SystemExit(pytest.main(["page.py"]))
        """
    },
    "docs/django.md": {
        "settings.py": f"""
        import sys, django
        if django.VERSION < (6,):
            import django_tasks
            sys.modules["django.tasks"] = django_tasks
        INSTALLED_APPS = ["shop"]
        DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}}}
        {BLOCKS}
        """,
        "shop/__init__.py": "",
        "shop/tasks.py": f"""
        def charge_card(order_id): return "receipt"
        def book_payment(order_id, receipt): pass
        {BLOCKS}
        """,
        "page.py": f"""
        import os, sys, django, liteq
        from django.core.management import call_command
        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        django.setup()
        from shop.tasks import get_app, pay
        call_command("migrate")
        jobs, paid = get_app(), pay.enqueue(7)
        {BURST}
        assert list(jobs.admin.steps(int(paid.id))) == ["charge", "book"]
        django.db.connections.close_all()
        os.execv(sys.executable, [sys.executable, "-m", "django", "test", "shop.tests"])
        """,
    },
}


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return [dedent(block) for block in re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", text)]


def write_files(page, around, folder):
    """In `around`, <block> stands for the file's next block, and <blocks> for all the rest."""
    files = defaultdict(list, {name: [] for name in around})
    for block in blocks(page, "python"):
        named = re.match(r"# (\S+\.py)\n", block)
        files[named[1] if named else "page.py"].append(block)
    for name, own in files.items():
        source = dedent(around.get(name, BLOCKS))
        while "<block>" in source:
            source = source.replace("<block>", own.pop(0), 1)
        assert BLOCKS in source or not own, f"{name} leaves out a block"
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(source.replace(BLOCKS, "\n".join(own)), encoding="utf-8")


WITH_PYTHON = [page.relative_to(ROOT).as_posix() for page in PAGES if blocks(page, "python")]


@pytest.mark.parametrize("name", WITH_PYTHON)
def test_a_pages_python_runs(name, tmp_path, sqlite_dsn):
    write_files(ROOT / name, AROUND.get(name, {}), tmp_path)
    if name == "docs/schedules.md":  # Its file names the page's tasks as those of myapp.py.
        [schedule] = blocks(ROOT / name, "yaml")
        (tmp_path / "schedule.yml").write_text(schedule.replace("myapp.", "page."))
    with Project(tmp_path, sqlite_dsn) as project:
        project.run("page.py")


def test_no_block_escapes_by_another_label():
    assert set(AROUND) <= set(WITH_PYTHON)
    labels = {label for page in PAGES for label in re.findall(r"```(\w+)", page.read_text("utf-8"))}
    assert labels <= {"python", "sh", "console", "yaml", "sql", "ini", "dockerfile"}
