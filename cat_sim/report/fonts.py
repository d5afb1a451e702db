"""The fonts of the figures, and which characters they can draw."""

import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib import font_manager

from cat_sim.outputs import atomic_write

_LATIN = "cat-sim Latin"
_LATIN_CHARACTERS = "".join(map(chr, range(0x20, 0x100))) + "‘’“”…–—\N{MINUS SIGN}✓✗"  # noqa: RUF001
_FALLBACKS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic"),
    *("PingFang SC", "Hiragino Sans", "Arial Unicode MS", "Nirmala UI"),
)


@cache
def font_families() -> tuple[str, ...]:
    """List the families to draw with. Each character comes from the first one that has it."""
    font_manager.fontManager.addfont(_latin_font())
    installed = font_manager.get_font_names()
    return (_LATIN, *(name for name in _FALLBACKS if name in installed))


def can_draw(text: str) -> bool:
    if text.isascii():
        return text.isprintable()
    return all(ord(c) in _code_points() and unicodedata.category(c)[0] != "C" for c in text)


def _latin_font() -> Path:
    """Return a small copy of DejaVu Sans, which is made once and kept in matplotlib's cache.

    Every PDF embeds the glyphs that it uses. Cutting those from the whole font, with its 6,000
    glyphs, takes longer than drawing the figure.
    """
    path = Path(matplotlib.get_cachedir(), f"cat-sim-font-{matplotlib.__version__}.ttf")
    if not path.is_file():
        options = subset.Options(layout_features=[], legacy_kern=True, glyph_names=True)
        options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
        whole = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
        with subset.load_font(whole, options) as font, atomic_write(path) as draft:
            subsetter = subset.Subsetter(options)
            subsetter.populate(text=_LATIN_CHARACTERS)
            subsetter.subset(font)
            font["name"].removeNames(nameID=16)  # The family that it would also stand in for.
            font["name"].removeNames(nameID=17)
            font["name"].setName(_LATIN, nameID=1, platformID=3, platEncID=1, langID=0x409)
            font.save(draft)
    return path


@cache
def _code_points() -> frozenset[int]:
    families = (font_manager.FontProperties(family=[name]) for name in font_families())
    fonts = (font_manager.get_font(font_manager.findfont(family)) for family in families)
    return frozenset(code for font in fonts for code in font.get_charmap())
