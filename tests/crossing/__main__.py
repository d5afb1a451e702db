"""Run many random scenarios, and print each that neither is refused nor keeps its promises."""

import argparse
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

from cat_sim.errors import Note
from tests.crossing.promises import outcome_of
from tests.crossing.scenarios import drawn

parser = argparse.ArgumentParser(prog="python -m tests.crossing", description=__doc__)
parser.add_argument("scenarios", type=int, nargs="?", default=3000)
parser.add_argument("--first", type=int, default=0, help="the seed of the first scenario")
arguments, outcomes = parser.parse_args(), Counter()
warnings.simplefilter("ignore", Note)
with tempfile.TemporaryDirectory() as folder:
    for seed in range(arguments.first, arguments.first + arguments.scenarios):
        try:
            outcomes[outcome_of(seed, Path(folder))] += 1
        except Exception:
            outcomes["failed"] += 1
            scenario = drawn(seed, Path(folder)).scenario
            print(f"Seed {seed}: {scenario}\n{traceback.format_exc(limit=-1)}", flush=True)
print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items()))
sys.exit("failed" in outcomes)
