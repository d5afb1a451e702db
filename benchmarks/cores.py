"""One large cell with `--jobs 2`, beside two separate runs: `python -m benchmarks.cores`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.jobs import job

STUDENTS = 1_000_000


def wall_seconds(processes: int, jobs: int) -> float:
    """Whole commands, from the start of Python to the finished report, each on all the students."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "job.yaml")).write_text(json.dumps(job("H", STUDENTS)))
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
    alone, pair, shared = wall_seconds(1, 1), wall_seconds(2, 1), wall_seconds(1, 2)
    independent, ours = 2 * alone / pair, alone / shared
    print(f"Job H, {STUDENTS:,} students: {alone:.1f} s of wall time in one process")
    print(
        f"  two independent runs take {pair:.1f} s together: {independent:.2f} times the throughput"
    )
    print(
        f"  --jobs 2 takes {shared:.1f} s: {ours:.2f} times, "
        f"or {ours / independent:.0%} of that (goal 90%)"
    )


if __name__ == "__main__":
    main()
