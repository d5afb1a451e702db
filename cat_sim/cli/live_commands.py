"""The commands that serve a test, load a real system, or compare a scenario with its log."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cat_sim.cli import arguments
from cat_sim.cli.exits import FAILED, INTERRUPTED, end, say
from cat_sim.errors import InputError, collect_notes, listing, note


def serve(
    scenario: Annotated[
        str, Argument(metavar="SCENARIO", help="A scenario, or a folder from `save_release`.")
    ],
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    changes: arguments.Changes = None,
) -> None:
    """Serve the first strategy's test over HTTP.

    It is for load tests and pilots on a trusted network, and is no secure exam server.
    """
    from cat_sim.live.requirements import require

    require("serve", "starlette", "uvicorn")

    from threadpoolctl import threadpool_limits

    from cat_sim.api.releases import load_release
    from cat_sim.config.loading import Document
    from cat_sim.live import server
    from cat_sim.live.exam import Exam, open_exam

    changed = arguments.parse_changes(changes)
    with server.bind_socket(host, port) as listener, threadpool_limits(1):
        if not Path(scenario).is_dir():
            exam = open_exam(Document.open(scenario, changed))
        elif isinstance(seed := changed.pop("seed", 0), int) and not changed:
            exam = Exam(load_release(scenario), seed)
        else:
            raise InputError("--set: a saved release takes only a seed, as in --set seed=1.")
        exam.warm_up()
        listener.listen(server.BACKLOG)
        shown = f"[{host}]" if ":" in host else host
        print(f"Serving {scenario} at http://{shown}:{listener.getsockname()[1]}", flush=True)
        if names := listing(exam.covariates):
            say(f"The model uses the covariates {names}. Send them in each request's `covariates`.")
        if exam.release.tracker.pool.coding:
            say("The model's answers were recoded. Send each as `response`, or a `score` from 0.")
        say("Anyone who can reach this address can see the items. Press Ctrl-C to stop.")
        with suppress(KeyboardInterrupt):
            server.serve(exam, listener)


def drive(
    scenario: arguments.Scenario,
    url: Annotated[str, Option("--url", metavar="URL", help="A server that you may load.")],
    client: Annotated[
        str | None,
        Option(metavar="module:Class", help="Your API's client; that of `serve` by default."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder; runs/<name>-drive by default.")
    ] = None,
    changes: arguments.Changes = None,
    workers: Annotated[
        int, Option(metavar="N", min=0, help="Wait for this many Locust workers, and use them.")
    ] = 0,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to wait for the workers.")
    ] = "127.0.0.1:5557",
    overwrite: arguments.Overwrite = False,
) -> None:
    """Send the scenario's students to a real server, and compare it with the prediction."""
    from cat_sim.live.requirements import require

    require("drive", "locust")

    from cat_sim.cli.outcome import require_targets, show_run
    from cat_sim.cli.terminal import progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.live.comparison import Comparison, peak_rate
    from cat_sim.live.drive import TargetServer, load_spec, send_load

    target, document = TargetServer(url), Document.open(scenario, arguments.parse_changes(changes))
    with collect_notes() as notes:
        comparison = Comparison(document, out or Path("runs", f"{document.name}-drive"), overwrite)
        plan = load_spec(comparison.task, target, client, workers, listen)
        target.check()
        with progress_bar("Predicting"):
            comparison.predict()
            peak = peak_rate(comparison.task)
        _announce_load(target, plan.students.times.tolist(), peak, own_client=bool(client))
        note(f"The load was sent to {target} on {datetime.now(UTC):%Y-%m-%d, from %H:%M} UTC.")
        with progress_bar("Driving"):
            measured = send_load(plan)
        finished = comparison.write(measured, notes)
    show_run(finished)
    generator = measured.drive_metrics
    if generator["interrupted"]:
        end(INTERRUPTED, "Interrupted. What was measured is kept.")
    if generator["broken"]:
        end(FAILED, "Error: the load generator failed partway. What was measured is kept.")
    if generator["unreachable"]:
        end(FAILED, f"Error: {target} became unreachable. What was measured is kept.")
    if "targets" in finished.tables and not generator["sound"]:
        end(FAILED, "Error: the measurement is unsound, so it cannot judge the targets.")
    require_targets(finished)


def compare(
    scenario: arguments.Scenario,
    log: Annotated[Path, Option("--log", metavar="LOG", help="The real system's request log.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder; runs/<name>-compare by default.")
    ] = None,
    kind: arguments.Kinds = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A scenario's key, or how to read the log."),
    ] = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Set a scenario's prediction beside what a request log shows."""
    from cat_sim.cli.outcome import require_targets, show_run
    from cat_sim.cli.request_log import read_visits
    from cat_sim.cli.settings import split_log_changes
    from cat_sim.cli.terminal import progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.live.comparison import Comparison

    if not log.is_file():
        raise InputError(f"--log {log}: there is no such file. Check the path.")
    reading, rest = split_log_changes(changes)
    document = Document.open(scenario, arguments.parse_changes(rest))
    folder = out or Path("runs", f"{document.name}-compare")
    with collect_notes() as notes, progress_bar("Predicting"):
        comparison = Comparison(document, folder, overwrite, log)
        visits = read_visits(log, reading, kind, comparison.task.scenario.platform.network.routes)
        note(f"The measurement is that of {log}.")
        taken = (f"{path} as {kind}" for path, kind in visits.kinds.items() if path != kind)
        if guessed := listing(taken):
            note(f"The log's paths were taken so: {guessed}. --kind PATH=KIND changes that.")
        comparison.predict()
        finished = comparison.write(visits.measurement(), notes)
    show_run(finished)
    require_targets(finished)


def _announce_load(target: object, arrivals: list[float], peak: float, own_client: bool) -> None:
    counted = "requests a second, before retries"
    if own_client:
        counted = (
            "calls of the client's methods a second, before retries. A call that makes several "
            "HTTP requests counts once"
        )
    print(
        f"Target: {target}\nSending {len(arrivals):,} students, who arrive within "
        f"{math.ceil(max(arrivals)):,} s. The peak rate is about {peak:,} {counted}. "
        "Ctrl-C stops the load, and keeps what was measured.",
        flush=True,
    )
