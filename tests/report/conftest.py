import warnings

import pytest

from cat_sim.report import write_report
from tests.report.awkward import COLD_START, LABELS, run_into


@pytest.fixture(autouse=True)
def _drawing_warns_of_nothing():
    """A missing glyph or a collapsed layout is a UserWarning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("error", category=UserWarning, module="matplotlib|cat_sim.report")
        yield


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A cold-start run whose labels mean something to HTML, matplotlib or a file system."""
    rules = [{"then": {"use": "d_rule", "sharpness": n}} for n in range(len(LABELS))]
    published = {"name": LABELS[2], "metric": "rmse", "k": [2, 8], "value": [5.0, 0.01]}
    scenario = COLD_START | {
        "title": LABELS[0],
        "strategies": dict(zip(LABELS, rules, strict=True)),
        "metrics": ["rmse", "max_exposure"],
        "published": {"source": "<b>A journal</b>", "values": [published]},
    }
    run = run_into(tmp_path_factory.mktemp("labelled"), scenario)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        write_report(run)
    return run
