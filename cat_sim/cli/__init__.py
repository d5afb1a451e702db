"""The `cat-sim` command. Each subcommand imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from cat_sim import __version__
from cat_sim.cli import check_command, init_command, live_commands, model_commands, study_commands
from cat_sim.cli.exits import without_traceback

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 a cell failed, 2 bad input, 3 a target was missed.",
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cat-sim {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Simulate adaptive tests, and the platform that serves them. Try `cat-sim run demo`."""


_COMMANDS: dict[str, Callable[..., None]] = {
    "run": study_commands.run,
    "plan": study_commands.plan,
    "report": study_commands.report,
    "measure": study_commands.measure,
    "serve": live_commands.serve,
    "drive": live_commands.drive,
    "compare": live_commands.compare,
    "check": check_command.check,
    "fit": model_commands.fit,
    "diagnose": model_commands.diagnose,
    "worksheet": model_commands.worksheet,
    "list": study_commands.list_names,
    "init": init_command.init,
    "schema": study_commands.schema,
}
for _name, _command in _COMMANDS.items():
    app.command(_name, short_help=str(_command.__doc__).splitlines()[0])(
        without_traceback(_command)
    )


def main() -> None:
    gc.set_threshold(50_000)  # By default, garbage is collected hundreds of times during imports.
    atexit.register(gc.freeze)  # Skips a slow collection of garbage at the exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers end too.
    warnings.filterwarnings("ignore", ".*tasks (have been|which were)", module="joblib")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would redirect in a legacy code page.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    app(prog_name="cat-sim")
