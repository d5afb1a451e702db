"""Swept values as labels."""

from pathlib import PureWindowsPath
from typing import Any

_BRIEF = 28


def spelt(value: Any) -> str:
    """A scenario's value as a user would write it."""
    if isinstance(value, bool):
        return str(value).lower()
    if value in (None, "null"):
        return "none"
    return f"{value:.13g}" if isinstance(value, float) else str(value)


def abridged(texts: set[str]) -> dict[str, str]:
    """A long path keeps its file's name, and a component the first options that tell it apart."""
    blocks = {text: _options(text) for text in texts if text.startswith("{")}
    shared = set.intersection(*map(set, blocks.values())) if len(blocks) > 1 else set()

    def cut(text: str, most: int) -> str:
        if not blocks.get(text):
            # A Windows path splits at either kind of slash.
            return PureWindowsPath(text).name if len(text) > _BRIEF and text[0] != "[" else text
        name = next((one[5:] for one in blocks[text] if one.startswith("use: ")), "")
        own = [one for one in blocks[text] if one not in shared and not one.startswith("use: ")]
        listed = ", ".join([*own[:most], *["…"] * (len(own) > most)])
        return f"{name} ({listed})" if name and listed else name or f"{{{listed}}}"

    for most in range(1, max(map(len, blocks.values()), default=0) + 2):
        briefs = {text: cut(text, most) for text in texts}
        if len(set(briefs.values())) == len(texts):
            return briefs
    return {text: text for text in texts}


def _options(text: str) -> list[str]:
    """The `key: value` pairs of a block of YAML on one line. Inner blocks stay whole."""
    options, depth = [""], 0
    for character in text[1:-1]:
        depth += (character in "[{") - (character in "]}")
        if character == "," and not depth:
            options.append("")
        else:
            options[-1] += character
    return [option.strip() for option in options if option]
