import os
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
USE = """
import sys, cat_sim
from cat_sim.cli import app
assert cat_sim.__file__.startswith(sys.argv[1]), cat_sim.__file__
for command in ("check demo", "init", "report run"):
    assert not app(command.split(), standalone_mode=False)
"""


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    """It must carry the scenarios, the starters, the report's templates and py.typed."""
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    shutil.unpack_archive(wheel, site := tmp_path / "site", "zip")
    shutil.copytree(ROOT / "tests/stored/1/runs/diagnosis", tmp_path / "run")
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", USE, site], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "run/report.html").is_file()
    assert (site / "cat_sim/py.typed").is_file()
