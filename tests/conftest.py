import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import launch

pytest_plugins = [
    "tests.support.host",
    "tests.support.program",
    "tests.support.long_term",
    "tests.support.standins.netatmo",
    "tests.support.servers.chromium",
    "tests.support.servers.influxdb",
    "tests.support.standins.nvml",
    "tests.support.servers.smtp",
    "tests.support.standins.chat",
    "tests.support.servers.sshd",
    "tests.support.servers.slurm",
    "tests.support.slurm.history",
]

SERVER_FIXTURES = {"influxdb", "small", "lab", "history", "sshd", "smtp", "browser"}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    # A background job or nohup ignores these, and the programs under test would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if SERVER_FIXTURES.intersection(fixtures):
            item.add_marker("server")
        if "program" in fixtures:
            item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    launch.Server.allowed = any(map(item.get_closest_marker, ("server", "releases", "system")))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped: {report.longrepr}"
    return report


@pytest.fixture
def context(tmp_path):
    from exporter.core.context import Context

    made = Context.open(tmp_path / "state", once=True)
    yield made
    made.children.end_all()


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr("exporter.core.errors._hidden", {})
