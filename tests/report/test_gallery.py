import yaml
from PIL import Image

from cat_sim.report import Report
from cat_sim.runs import RunFolder
from reports.build import build
from tests.report.awkward import DIAGNOSIS


def test_an_entry_is_rebuilt_alone_and_shows_no_student(tmp_path):
    small = DIAGNOSIS | {"k": [], "metrics": ["log_loss"], "diagnosers": {"mean": "item_mean"}}
    scenarios = {name: tmp_path / f"{name}.yaml" for name in ("one", "two")}
    for name, path in scenarios.items():
        path.write_text(yaml.safe_dump(small | {"title": f"Title {name}"}))
    gallery, runs = tmp_path / "gallery", tmp_path / "runs"
    build(scenarios, ["two", "one"], gallery, runs)
    scenarios["one"].write_text(yaml.safe_dump(small | {"title": "Changed", "seed": 5}))
    build(scenarios, ["one"], gallery, runs)

    readme = (gallery / "README.md").read_text(encoding="utf-8")
    assert [line for line in readme.split("\n") if line[:3] == "## "] == [
        "## Changed",
        "## Title two",
    ]
    for name in scenarios:
        assert f"**{Report(RunFolder.open(runs / name)).page.answer[0]}**" in readme
        assert (runs / name / "figures" / "mastery.png").exists()
        assert {path.name for path in (gallery / name).iterdir()} == {"summary.csv", "scores.png"}
        assert f"({name}/scores.png)" in readme
        with Image.open(gallery / name / "scores.png") as image:
            assert image.width == 900
