from typer.testing import CliRunner

from cat_sim.cli import app


def cat(*arguments, status=0):
    """Run a command in this process, and check its exit status."""
    ended = CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)
    assert ended.exit_code == status, ended.output
    return ended
