import base64
import re
import shutil

import matplotlib
import pytest
from bs4 import BeautifulSoup

from cat_sim.config.loading import Document
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.platform import platform_metric
from cat_sim.report import Report, findings, notebook_html, page, write_report
from cat_sim.runs import RunFolder
from cat_sim.studies.planning.plan import make_plan
from tests.report.awkward import (
    AWKWARD,
    COLD_START,
    DIAGNOSIS,
    LABELS,
    PLATFORM,
    assert_short,
    page_of,
    run_into,
)

SMALL = COLD_START | {"metrics": ["test_length"], "strategies": {"a": {"first": "random"}}}


def reported(folder, scenario):
    run = run_into(folder, scenario)
    write_report(run)
    return run


def figures_of(run):
    return [figure["id"] for figure in page_of(run).find_all("figure")]


def files_of(run):
    paths = [run.path / "report.html", *(run.path / "figures").iterdir()]
    return {path.name: path.read_bytes() for path in paths}


def test_the_page_opens_with_its_answer_and_main_figure_and_holds_each_figure_file(labelled):
    html = page_of(labelled)
    answer = [p.text for p in html.select(".answer p")]
    assert answer == Report(labelled).page.answer and len(answer) == 3
    assert html.select_one(".answer").find_next_sibling()["id"] == "rmse_by_k"
    assert all(finding in html.main.text for finding in findings(labelled))
    stems = ["rmse_by_k", "published", "differences", "savings", "by_ability", "exposure"]
    assert figures_of(labelled) == [*stems, "item_exposure", "students"]
    files = files_of(labelled)
    assert len(files) == 1 + 2 * len(html.find_all("figure"))
    for figure in html.find_all("figure"):
        assert base64.b64decode(figure.img["src"].partition(",")[2]) == files[f"{figure['id']}.png"]
        assert files[f"{figure['id']}.pdf"].startswith(b"%PDF")
        assert b"/Type3" not in files[f"{figure['id']}.pdf"]


def test_the_main_table_has_the_summary_s_numbers(labelled):
    summary = labelled.table("summary").query("metric == 'rmse'")
    for name, row in zip(LABELS, page_of(labelled).select_one("tbody")("tr"), strict=True):
        own = summary[summary["name"] == name].sort_values("k").itertuples()
        expected = [f"{one.mean:.3f} {one.low:.3f} to {one.high:.3f}" for one in own]
        assert [cell.text for cell in row("td")] == [name, *expected]


def test_published_values_are_counted_by_their_side(labelled):
    expected = (
        "Compared with 2 published values, this run reproduces none within its 95% interval: it "
        "does better on 1 and does worse on 1."
    )
    assert expected in findings(labelled)


def test_labels_stay_text(labelled):
    html = page_of(labelled)
    assert html.h1.text == html.title.text == LABELS[0]
    assert not html.find_all(["script", "b"])
    assert "<b>A journal</b>" in html.select_one("#published figcaption").text
    assert f"stands for “{LABELS[4]}”" in html.select_one("#rmse_by_k figcaption").text


def test_a_notebook_gets_a_fragment_whose_styles_stay_inside_it(tmp_path):
    run = run_into(tmp_path, SMALL)
    html = BeautifulSoup(notebook_html(run), "html.parser")
    assert [tag["class"] for tag in html.find_all(recursive=False)] == [["cat-sim"]]
    assert [p.text for p in html.select(".answer p")] == Report(run).page.answer
    assert html.table
    assert html.img
    rules = re.findall(r"([^{}]+)\{", html.style.text)
    assert rules
    assert all(one.strip().startswith(".cat-sim") for rule in rules for one in rule.split(","))
    assert not (tmp_path / "figures").exists()


def test_a_moved_run_draws_the_same_bytes_whatever_the_user_s_settings(tmp_path):
    run = reported(tmp_path / "first", SMALL)
    moved = shutil.copytree(run.path, tmp_path / "second", ignore=shutil.ignore_patterns("fig*"))
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red", "font.size": 30}):
        before = dict(matplotlib.rcParams.copy().find_all("^(?!backend)"))
        write_report(RunFolder.open(moved))
        assert dict(matplotlib.rcParams.find_all("^(?!backend)")) == before
    assert files_of(RunFolder.open(moved)) == files_of(run)


def test_a_failure_while_drawing_leaves_the_earlier_report(labelled, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    before = files_of(labelled)
    monkeypatch.setattr(page, "render", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_report(labelled)
    assert files_of(labelled) == before


@pytest.mark.parametrize("case", AWKWARD)
def test_any_valid_run_gets_a_bounded_page_with_no_stray_values(tmp_path, case):
    run = reported(tmp_path, AWKWARD[case])
    assert run.manifest.status == "complete"
    assert_short(Report(run).page.answer)
    html = page_of(run)
    assert 1 <= len(html.find_all("figure")) <= 12
    assert html.select("tbody td")
    assert not re.search(r"\b(nan|inf|None|NA)\b|k = -1|after -1", html.main.text)
    if case == "30 strategies":
        assert "Of the 30 strategies, this shows the leading 8" in html.figcaption.text
    if case.startswith("sweeps"):
        assert "No figure is drawn against seed" in html.main.text
        assert "posterior or plug_in (swept)" in html.select_one("#methods").text


class Breaks:
    def scores(self, view, draws):
        raise RuntimeError("<i>no luck</i>")


def test_a_run_whose_only_cell_failed_says_why(tmp_path):
    run = reported(tmp_path, SMALL | {"strategies": {"a": {"then": f"{__name__}:Breaks"}}})
    assert "no results" in " ".join(findings(run))
    assert "<i>no luck</i>" in page_of(run).select_one("#failures").text


def test_a_diagnosis_is_drawn_against_p_n_and_k(tmp_path):
    run = reported(tmp_path, DIAGNOSIS | {"metrics": ["log_loss"], "sweep": {"p_n": [0.2, 0.5]}})
    assert figures_of(run) == ["sweep_1", "log_loss_by_k", "differences", "mastery"]
    assert "0.2 or 0.5 (swept)" in page_of(run).select_one("#methods").text


def test_an_overloaded_platform_says_what_broke_first(tmp_path):
    platform = PLATFORM["platform"] | {"stalls": [{"at": 20, "duration": 10}]}
    sweep = {"arrivals.rate": ["30/min", "480/min"]}
    run = reported(tmp_path, PLATFORM | {"replications": 1, "platform": platform, "sweep": sweep})
    assert figures_of(run) == ["sweep_1", "timeline", "outcomes", "latency", "harm", "students"]
    events = run.table("events").query("`arrivals.rate` == '480/min' and event == 'first_timeout'")
    text = " ".join(findings(run))
    assert "greatest with arrival rate = 480/min" in text and "the platform is overloaded" in text
    assert f"the first request times out at {events['time'].item():.3g} s" in text
    assert "one replication gives no intervals" in text
    assert "(With arrival rate = 480/min.)" in page_of(run).main.text
    assert "the workers stall at 20 s" in page_of(run).select_one("#timeline figcaption").text


def test_a_plan_opens_with_its_answer(tmp_path):
    scenario = PLATFORM | {
        "arrivals": {"use": "burst", "students": 40, "spread": 1},
        "metrics": ["arrivals"],
        "targets": {"latency_p95": {"max": 0.6}},
        "plan": {"parameter": "platform.workers", "between": [1, 8], "replications": 4},
    }
    plan = make_plan(Document.open(scenario, None), tmp_path)
    write_report(plan.run)
    answer, risk, *rest = findings(plan.run)
    assert answer.startswith(f"It takes workers = {plan.value} to meet the targets")
    assert "none of 4 fresh replications, so the risk of a miss is at most 53%" in risk
    assert f"With workers = {plan.value - 1}, a target is missed." in " ".join(rest)
    assert figures_of(plan.run)[:2] == ["risk", "plan"]


def test_the_methods_credit_a_named_dataset(tmp_path, shared):
    scenario = DIAGNOSIS | {"data": {"dataset": "fraction"}, "k": [], "metrics": ["log_loss"]}
    run = reported(tmp_path, scenario | {"diagnosers": {"mean": "item_mean"}})
    methods = page_of(run).select_one("#methods").text
    assert "Tatsuoka (1984)" in methods
    assert f"over students (n = {run.table('summary')['n'].item()})" in methods


@pytest.mark.parametrize("scenario", [COLD_START, DIAGNOSIS, PLATFORM], ids=lambda s: s["study"])
def test_every_metric_has_a_name_in_words(scenario):
    known = Document.open(scenario, None).cells()[0].scenario.METRICS
    assert [name for name in known if not (name in BUILT_IN or platform_metric(name))] == []
