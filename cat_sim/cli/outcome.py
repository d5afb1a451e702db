"""How a command shows a finished run, and turns it into an exit status."""

from cat_sim.cli.exits import FAILED, TARGET_MISSED, end, say
from cat_sim.cli.terminal import print_table, print_text, progress_bar
from cat_sim.runs import RunFolder

_MAIN_COMPARISONS = r"[^.]*|(requests|latency_mean|latency_p95)\..*"


def show_run(run: RunFolder) -> None:
    """Print a run's notes, main table and answer, and draw its report. Fail if a cell did."""
    # Imported late, so that a mistake in a scenario is reported without waiting for matplotlib.
    from cat_sim.cli.main_table import print_results
    from cat_sim.report import Report

    for text in run.manifest.notes:
        say(f"Note: {text}")
    report = Report(run)
    if "comparison" in run.tables:
        table = run.table("comparison")
        shown = table[table["metric"].str.fullmatch(_MAIN_COMPARISONS)]
        print_table(shown, "Measured and predicted, with the range of 95% of simulated runs")
    elif "summary" in run.tables:
        print_results(report.results)
    if "comparison" in run.tables or "summary" in run.tables:
        print_text(f"\n{report.answer}")
        with progress_bar("Drawing the report"):
            page = report.write()
        print(f"\nTables: {run.path}\nReport: {page}")
    if failures := run.manifest.failures:
        end(FAILED, "\n".join(f"Error: {failure}" for failure in failures))


def require_targets(run: RunFolder) -> None:
    """End with a failing status unless the run met its targets.

    A platform must meet all of them. In a cold start, one strategy that does is enough.
    """
    if "targets" not in run.tables:
        return
    rows = run.table("targets")
    candidates = rows.groupby("name") if run.manifest.study == "cold_start" else [("", rows)]
    verdicts = [set(own["verdict"]) for _, own in candidates]
    if {"met"} in verdicts:
        return
    if all("missed" in own for own in verdicts):
        end(TARGET_MISSED, "A target was missed.")
    end(TARGET_MISSED, "A target is undecided. `needed` in targets.csv says what would decide it.")
