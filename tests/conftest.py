import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# A shell starts a background job deaf to Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of real answers and R reference values, read in place."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    os.environ["CAT_SIM_DATA"] = str(SHARED / "data" / "origin")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes seconds, which the tests of other things need not wait for."""
    monkeypatch.setattr("cat_sim.report.Report.write", lambda self: self._run.path / "report.html")
