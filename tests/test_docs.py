"""The examples in the docs run, and print what the docs say that they print."""

import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.servers import started
from docs.make_reference import PAGE, reference
from tests.cli.harness import cat

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), ROOT / "reports" / "README.md"]
WITH_EXAMPLES = [
    "README.md",
    "docs/behaviors.md",
    "docs/diagnostic-tests.md",
    "docs/plans.md",
    "docs/python.md",
    "docs/results.md",
    "docs/scenarios.md",
    *sorted(f"docs/tutorials/{path.name}" for path in (ROOT / "docs/tutorials").glob("*.md")),
]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow(text, servers):
    """Save each block that starts with a file's name, and run the other Python and the commands."""
    names, followed, url = {"__name__": "example"}, 0, "no server was started"
    for language, block in BLOCK.findall(text):
        if named := re.match(r"# (\w+\.(py|yaml))\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
            followed += 1
        elif language == "console":
            for step in block.split("$ cat-sim ")[1:]:
                command, *promised = step.splitlines()
                words = shlex.split(re.sub(r"--url \S+", f"--url '{url}'", command))
                if words[0] == "serve":  # On a free port, whichever the page names.
                    url, _ = servers.enter_context(started("cat_sim", *words[:2], "--port", 0))
                    continue
                printed = cat(*words).output.replace("\\", "/")
                for line in promised:
                    assert line.removesuffix("...") in printed
                followed += 1
    return followed


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch, request, no_report):
    text = (ROOT / page).read_text(encoding="utf-8")
    made_up, needs_data, real = text.partition("```console\n$ cat-sim run initiald_")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with ExitStack() as servers:
        assert follow(made_up, servers)
        if needs_data:
            request.getfixturevalue("shared")
            assert follow(needs_data + real, servers)


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `make reference`."


def anchors(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    slugs = {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}
    return slugs | set(re.findall(r'<a id="(.*?)"', text))


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        text = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
