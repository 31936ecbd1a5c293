"""Jobs that wait come to no harm from released workers and producers on their store."""

import liteq
from tests.support import released
from tests.support.workers import burst, reach

RELEASED = """
    @jobs.task(retries=0)
    def part(n):
        return 6 // n
"""


def test_released_code_runs_children_releases_their_parent_and_cancels_it(project):
    project.write(RELEASED)
    app, part = project.app, project.app.ref("myapp.part")

    @app.task
    def parent(delay):
        job = liteq.current_job()
        parts = [part.using(delay=delay).prepare(n) for n in (2, 0)]
        three, error = job.gather("parts", parts, return_exceptions=True)
        return three, type(error).__name__, job.receive("go")

    prompt, late = parent.enqueue(0), parent.enqueue(3600)
    burst(app)
    project.run("-m", "liteq", "worker", "myapp:jobs", "--burst", env=released.environment())
    reach(prompt, "ready")
    cancel = f"from myapp import jobs; assert jobs.job({late.id}).cancel()"
    project.run("-c", cancel, env=released.environment())
    prompt.signal("go", "sent")
    burst(app)
    assert prompt.result(0) == (3, "JobFailed", "sent")
    assert late.info().children == {"cancelled": 2}
