"""Tracing agents wrap every connection in a proxy, liteq's own among them."""

from importlib.metadata import distributions
from pathlib import Path

import pytest

from tests.support.helpers import postgres_only

ROOT = Path(__file__).parents[3]

PACKAGES = {
    "ddtrace": "ddtrace",
    "newrelic": "newrelic",
    "opentelemetry": "opentelemetry-instrumentation-psycopg",
}


@postgres_only
@pytest.mark.parametrize("agent", PACKAGES)
def test_under_an_agent(project, dsn, sqlite_dsn, tmp_path, agent):
    # Not importorskip, since to import an agent is to start it.
    if not any(distributions(name=PACKAGES[agent])):
        pytest.skip(f"Needs {PACKAGES[agent]}, from the `test` extra.")
    env = {
        "PYTHONPATH": str(ROOT),
        "DD_TRACE_AGENT_URL": f"unix://{tmp_path}/nobody",
        "DD_DOGSTATSD_URL": f"unix://{tmp_path}/nobody",
        "DD_TRACE_ENABLED": "false",  # It still wraps, and drops its spans.
        "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
        "DD_REMOTE_CONFIGURATION_ENABLED": "false",
        "DD_CRASHTRACKING_ENABLED": "false",
        "NEW_RELIC_DEVELOPER_MODE": "true",
    }
    project.run("-m", "tests.support.traced", agent, sqlite_dsn, dsn, env=env)
