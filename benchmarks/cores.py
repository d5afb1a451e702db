"""One large cell with `--jobs 2`, beside two separate runs: `python -m benchmarks.cores`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.jobs import job

SIZES = (1_000_000, 3_000_000)


def wall_seconds(students: int, processes: int, jobs: int) -> float:
    """Whole commands, from the start of Python to the finished report, each on all the students."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "job.yaml")).write_text(json.dumps(job("H", students)))
        command = [sys.executable, "-m", "cat_sim", "run", file, "--jobs", str(jobs), "--out"]
        started = time.perf_counter()
        running = [
            subprocess.Popen([*command, Path(folder, str(number))], stdout=subprocess.DEVNULL)
            for number in range(processes)
        ]
        if any(status for status in [process.wait() for process in running]):
            raise SystemExit("A run failed.")
        return time.perf_counter() - started


def main() -> None:
    wall_seconds(1000, 1, 1)  # Compiles the kernels.
    for students in SIZES:
        alone, pair, shared = (wall_seconds(students, *how) for how in ((1, 1), (2, 1), (1, 2)))
        independent, ours = 2 * alone / pair, alone / shared
        print(
            f"Job H, {students:,} students: {alone:.1f} s of wall time in one process\n"
            f"  two independent runs take {pair:.1f} s: {independent:.2f} times the throughput\n"
            f"  --jobs 2 takes {shared:.1f} s: {ours:.2f} times, "
            f"or {ours / independent:.0%} of that (goal 90%)",
            flush=True,
        )


if __name__ == "__main__":
    main()
