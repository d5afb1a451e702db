"""A page names no student, unless the scenario asks for that."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import cat_sim
from cat_sim.report import canvas
from tests.cli.harness import cat
from tests.studies.platform.examples import SMALL
from tests.test_promises import STORED

DOMAIN = "@x.example"
STUDIES = {
    "cold_start": {"strategies": {"x": {"then": "d_rule", "stop": {"length": 3}}}},
    "diagnosis": {"diagnosers": {"gdm": "gdm"}},
    "platform": SMALL | {"strategies": {"x": {"then": "d_rule", "stop": {"length": 3}}}},
}


@pytest.fixture
def data(tmp_path):
    """One student has two rows, two are spelt alike, and some are missing from the class list."""
    generator = np.random.default_rng(0)
    ids = [f"ann{number}{DOMAIN}" for number in range(58)] + [f"ann1{DOMAIN}", f"Ann2{DOMAIN}"]
    right = generator.logistic(size=(60, 6)) < generator.normal(size=(60, 1))
    table = pd.DataFrame(right.astype(int), pd.Index(ids, name="email"), [*"ABCDEF"])
    table.to_csv(tmp_path / "answers.csv")
    pd.DataFrame({"email": ids[:50], "class": "5b"}).to_csv(tmp_path / "class.csv", index=False)
    return {"responses": str(tmp_path / "answers.csv"), "students": str(tmp_path / "class.csv")}


@pytest.fixture
def drawn(monkeypatch):
    """Every text of every figure. The figures are laid out, but not rendered."""
    texts = []

    def render(draw, names, formats):
        def keep(figure, file, **options):
            texts.extend(one.get_text() for one in figure.findobj(Text))

        with monkeypatch.context() as patch:
            patch.setattr(Figure, "savefig", keep)
            return canvas.render(draw, names, formats)

    monkeypatch.setattr("cat_sim.report.page.render", render)
    return texts


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("shown", [False, True])
def test_ids_are_on_the_page_only_if_they_are_asked_for(data, drawn, study, shown):
    scenario = STUDIES[study] | {"study": study, "data": data, "metrics": "log_loss", "p_n": 0.5}
    result = cat_sim.run(scenario | ({"show_ids": True} if shown else {}))
    page = result.report.read_text(encoding="utf-8")
    assert all(words in page for words in ("several rows", "two students", "values are empty"))
    assert (DOMAIN in page) == shown
    if study != "diagnosis":
        assert any(DOMAIN in text for text in drawn) == shown
        assert any(text.startswith("Student 1") for text in drawn) != shown


def test_the_report_of_a_fit_names_nobody(data, drawn, tmp_path):
    cat("fit", data["responses"], "--out", tmp_path / "model")
    page = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert "several rows" in page and DOMAIN not in page


def test_the_report_of_an_old_run_names_nobody(drawn, tmp_path):
    folder = shutil.copytree(STORED / "1" / "runs" / "cold_start", tmp_path / "run")
    assert "new3" in set(pd.read_csv(folder / "examples.csv")["student"])
    page = cat_sim.Result(folder).report.read_text(encoding="utf-8")
    assert "Student 3" in page and "new3" not in " ".join([page, *drawn])
