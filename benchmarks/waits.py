"""The short waits, for help and for a calibration: `python -m benchmarks.waits`."""

import subprocess
import sys
import time
import timeit

from cat_sim.data.public_datasets import load_dataset
from cat_sim.errors import InputError
from cat_sim.models import GDM


def main() -> None:
    command = [sys.executable, "-m", "cat_sim", "--help"]
    waits = timeit.repeat(lambda: subprocess.check_output(command), number=1, repeat=5)
    print(f"cat-sim --help: {sorted(waits)[2]:.2f} s of wall time (goal 0.5)")
    try:
        fraction = load_dataset("fraction")
    except InputError as error:
        print(f"Calibrating Fraction: not measured. {error}")
        return
    first, again = timeit.repeat(
        lambda: GDM().fit(fraction), timer=time.process_time, number=1, repeat=2
    )
    print(f"Calibrating Fraction: {again:.2f} CPU s (goal 3), and {first:.2f} in a new process")


if __name__ == "__main__":
    main()
