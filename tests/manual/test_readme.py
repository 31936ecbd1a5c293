"""The README's code runs as it is printed. CI runs its two shell commands."""

import re
from pathlib import Path

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


def test_the_sample_prints_its_greeting_and_a_separate_worker_knows_its_jobs(project):
    [sample] = re.findall(r"(?s)```python\n(.*?)```", README)
    (project.folder / "myapp.py").write_text(sample)
    assert project.run("myapp.py") == "Hello, Ada!\n"

    [later] = project.app.admin.jobs(state="waiting")
    assert project.app.job(later.id).retry()
    project.run("-m", "liteq", "worker", "myapp:jobs", "--burst")
    assert project.app.job(later.id).result(0) == "Hello, later!"
