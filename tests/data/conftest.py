import pytest


@pytest.fixture
def write(tmp_path):
    """Saves lines of text as a file, and gives its path."""

    def write(*lines, name="answers.csv"):
        path = tmp_path / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return write
