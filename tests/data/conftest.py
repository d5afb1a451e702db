import pytest

from cat_sim.errors import collect_notes


@pytest.fixture
def write(tmp_path):
    """Saves lines of text as a file, and gives its path."""

    def write(*lines, name="answers.csv"):
        path = tmp_path / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return write


@pytest.fixture
def noted():
    """The notes so far."""
    with collect_notes() as notes:
        yield notes
