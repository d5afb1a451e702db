import os
import subprocess
import sys

DRAW = "import numpy, cat_sim.draws as d; d.Draws().of('x', numpy.arange(2)).fork(1)"


def test_only_the_first_run_says_that_it_compiles_and_it_says_so_once(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment.pop("CAT_SIM_ANNOUNCED_COMPILING", None)
    environment["NUMBA_CACHE_DIR"] = str(tmp_path)
    first, second = (
        subprocess.run(
            [sys.executable, "-c", DRAW], env=environment, capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert first.stderr.count(b"Compiling") == first.stderr.count(b"This happens once") == 1
    assert first.stdout == second.stderr == b""
