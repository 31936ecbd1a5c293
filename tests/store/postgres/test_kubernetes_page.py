import re
import shlex
from pathlib import Path

import yaml

from tests.support.helpers import wait_for
from tests.support.operating import cli
from tests.support.project import Project

PAGE = (Path(__file__).parents[3] / "docs" / "kubernetes.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def arguments(command):
    assert command[0] == "liteq"
    assert all(isinstance(part, str) for part in command)
    return command[1:]


def test_the_pages_commands_migrate_work_and_probe(tmp_path, empty_postgres):
    job, deployment = map(yaml.safe_load, blocks("yaml"))
    assert (job["kind"], deployment["kind"]) == ("Job", "Deployment")
    template = deployment["spec"]["template"]
    assert deployment["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    [migrator] = job["spec"]["template"]["spec"]["containers"]
    [worker] = template["spec"]["containers"]
    assert migrator["env"] == worker["env"]
    drain = worker["command"][worker["command"].index("--drain-timeout") + 1]
    assert template["spec"]["terminationGracePeriodSeconds"] > float(drain)
    env = {variable["name"]: empty_postgres for variable in worker["env"]}

    def probe(kind, status):
        command = arguments(worker[f"{kind}Probe"]["exec"]["command"])
        cli(*command, "--timeout", 60, env=env, status=status)

    probe("readiness", 1)
    probe("liveness", 0)
    cli(*arguments(migrator["command"]), env=env)
    probe("startup", 1)

    [source] = blocks("python")
    (tmp_path / "myapp.py").write_text(source)
    with Project(tmp_path, empty_postgres) as project:
        pod = project.spawn("-m", "liteq", *arguments(worker["command"]))
        project.wait_for_log(pod, "is in slot")
        for kind in ("startup", "readiness", "liveness"):
            probe(kind, 0)
        for command in re.findall(r"kubectl exec .* -- (.*)", PAGE):
            cli(*arguments(shlex.split(command)), env=env)
        wait_for(lambda: project.app.counts()["running"] == 1)
        pod.kill()
        pod.wait()
        wait_for(lambda: not project.app._core.store.workers.live())
        probe("readiness", 1)
