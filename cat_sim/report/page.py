"""One page of findings, figures and tables, which opens with its answer and its main figure."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from typing import NamedTuple

import jinja2

from cat_sim.report.canvas import Canvas, Picture, render
from cat_sim.report.tables import ReportTable
from cat_sim.report.wording import paragraph
from cat_sim.runs.manifest import REPORT

MAX_SENTENCES = 3
"""The length of an answer."""

_NOTEBOOK_FIGURES = 4


class Headline(str):
    """One sentence that is offered for the answer. If that is full, it stays where it stands."""


class Caveat(str):
    """A clause that the answer must not be without, such as `the platform is overloaded`."""


@dataclass(frozen=True)
class Chart:
    """A figure that is still to be drawn."""

    stem: str
    """The name of its files. No user's text is ever part of it."""
    title: str
    caption: str
    draw: Callable[[Canvas], object]


Part = Chart | ReportTable | str
"""What stands under a heading: a figure, a table or a paragraph. Empty text is dropped."""

Chapters = Mapping[str, Iterable[Part]]
"""Each heading with its parts. Those whose headlines matter most come first."""


def headlines(sentences: Sequence[str], most: int = 2) -> Iterator[str]:
    """Offer the first `most` sentences for the answer, and make a paragraph of the others."""
    yield from map(Headline, sentences[:most])
    yield paragraph(*sentences[most:])


@dataclass(frozen=True)
class Page:
    """What a report says, whatever it is about. All its text is plain, and is escaped here."""

    title: str
    kind: str
    """The line above the title, such as `Cold-start study`."""
    chapters: Chapters
    notes: Sequence[str] = ()
    failures: Sequence[str] = ()
    methods: Sequence[Part] = ()
    footer: str = ""
    names: Sequence[str] = ()
    """The series that keep their colour from figure to figure."""

    @cached_property
    def answer(self) -> list[str]:
        """At most three sentences: the first headlines, and then all the caveats in one."""
        parts = [part for parts in self._parts.values() for part in parts]
        offered = [part for part in parts if isinstance(part, Headline)]
        caveats = dict.fromkeys(part for part in parts if isinstance(part, Caveat))
        warning = [f"Warning: {'; '.join(caveats)}."] if caveats else []
        return [*offered[: MAX_SENTENCES - len(warning)], *warning]

    @cached_property
    def body(self) -> dict[str, list[Part]]:
        """What follows the answer. The first figure leads, with the rest of its chapter."""
        body: dict[str, list[Part]] = {heading: [] for heading in self._parts}
        for heading, parts in self._parts.items():
            kept = body[heading]
            for part in (p for p in parts if not isinstance(p, Caveat) and p not in self.answer):
                # A headline that the answer had no room for opens the next paragraph.
                joins = isinstance(part, str) and kept and isinstance(kept[-1], Headline)
                kept.append(f"{kept.pop()} {part}" if joins else part)
        for heading, parts in body.items():
            if main := next((part for part in parts if isinstance(part, Chart)), None):
                body = {"": [main, *(p for p in body.pop(heading) if p is not main)]} | body
                break
        return {heading: parts for heading, parts in body.items() if parts}

    @property
    def findings(self) -> list[str]:
        """The answer's sentences, and then every paragraph of the body."""
        parts = [part for parts in self.body.values() for part in parts]
        return [*self.answer, *(part for part in parts if isinstance(part, str))]

    def files(self) -> dict[str, bytes]:
        """Map each path within a folder to its content: the figures, and then the page."""
        number = _numbering(self.names, ("png", "pdf"))
        body = {heading: [*map(number, parts)] for heading, parts in self.body.items()}
        methods = [*map(number, self.methods)]
        files = {
            f"figures/{one.part.stem}.{kind}": content
            for parts in body.values()
            for one in parts
            if isinstance(one.part, Chart) and one.picture
            for kind, content in one.picture.files.items()
        }
        html = _templates().get_template("page.html").render(page=self, body=body, methods=methods)
        return files | {REPORT: html.encode()}

    def fragment(self) -> str:
        """Return the answer, the first table and the first figures as HTML for a notebook."""
        parts = [part for parts in self.body.values() for part in parts]
        charts = [part for part in parts if isinstance(part, Chart)]
        tables = [part for part in parts if isinstance(part, ReportTable)]
        shown: list[Part] = [*charts[:1], *tables[:1], *charts[1:_NOTEBOOK_FIGURES]]
        numbered = map(_numbering(self.names, ("png",)), shown)
        return _templates().get_template("notebook.html").render(page=self, shown=numbered)

    @cached_property
    def _parts(self) -> dict[str, list[Part]]:
        return {heading: [*filter(None, parts)] for heading, parts in self.chapters.items()}


class _NumberedPart(NamedTuple):
    part: Part
    number: int
    picture: Picture | None = None

    @property
    def source(self) -> str:
        assert self.picture is not None
        return "data:image/png;base64," + base64.b64encode(self.picture.files["png"]).decode()


def _numbering(names: Sequence[str], formats: Sequence[str]) -> Callable[[Part], _NumberedPart]:
    """Return a function that numbers a page's tables and figures in turn, and draws the figures."""
    figures, tables = count(1), count(1)

    def number(part: Part) -> _NumberedPart:
        if isinstance(part, Chart):
            return _NumberedPart(part, next(figures), render(part.draw, names, formats))
        return _NumberedPart(part, next(tables) if isinstance(part, ReportTable) else 0)

    return number


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("cat_sim.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
