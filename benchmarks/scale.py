"""Many students, items and concepts, each in a new process: `python -m benchmarks.scale`."""

from benchmarks.jobs import cost, job
from benchmarks.processes import in_new_process

SIZES = [
    ("M", 100_000, 1000, 8),
    ("M", 1_000_000, 1000, 8),
    ("H", 20_000, 10_000, 8),
    ("H", 20_000, 100_000, 8),
    ("H", 1000, 3000, 300),
    ("H", 10_000, 3000, 300),
]


def main() -> None:
    print(
        f"job{'students':>11}{'items':>9}{'concepts':>10}{'CPU s':>8}{'peak GB':>9}{'distinct':>10}"
    )
    for name, students, items, concepts in SIZES:
        run = in_new_process(cost, job(name, students, items, concepts))
        print(
            f"{name:3}{students:11,}{items:9,}{concepts:10}{run.seconds:8.2f}{run.peak_gb:9.2f}"
            f"{run.distinct_steps / run.steps:10.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
