"""From nginx's `log_format` or Apache's `LogFormat` to a pattern for a whole line."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_COUNT = r"[0-9]+|-"
_DECIMAL = r"[0-9]+\.[0-9]+"
_QUOTED = r'(?:[^"\\]|\\.)*'
_VALUES = {
    **dict.fromkeys(("body_bytes_sent", "bytes_sent", "bytes_received", "status"), _COUNT),
    **dict.fromkeys(("request_length", "request_count", "microseconds", "duration_ms"), _COUNT),
    **dict.fromkeys(("time", "time_local", "start_time", "remote_user"), ".+?"),
    "request_time": _DECIMAL,
    "gzip_ratio": r"[0-9]+\.[0-9]{2}|-",
    "pipe": "[p.]",
    "client_ip": r"\S+",
}
"""What a variable may hold. Any other runs up to the text that follows it."""
_UPSTREAM_TIME = f"{_DECIMAL}|-"
_NEXT_UPSTREAM = "(?:, | : )"
"""nginx lists a value for each server that it tried."""

_APACHE = {
    **dict.fromkeys("ah", "$remote_addr"),
    **dict.fromkeys("bB", "$body_bytes_sent"),
    "u": "$remote_user",
    "r": "$request",
    "U": "$uri",
    "m": "$method",
    "s": "$status",
    "I": "$bytes_received",
    "O": "$bytes_sent",
    "v": "$server_name",
    "t": "[$time]",
    "D": "$microseconds",
    "T": "$duration_s",
    "%": "%",
}
_APACHE_NAMED = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": ""}
_APACHE_UNITS = {"s": "$duration_s", "ms": "$duration_ms", "us": "$microseconds"}
_APACHE_FIELD = re.compile(r"%[<>!,0-9]*(?:\{(?P<name>[^}]*)\})?[<>]?(?P<letter>[A-Za-z%])")
_PIECE = re.compile(r"\$\{(\w+)\}|\$(\w+)|(\.\.\.)", re.ASCII)
_DIRECTIVE = re.compile(r"(log_format\s+\S+(\s+escape=\w+)?|LogFormat)\s+")
_STRING = re.compile(rf"'([^']*)'|\"({_QUOTED})\"")


@dataclass(frozen=True)
class LineFormat:
    """The format of a text log's lines."""

    name: str
    """The program that writes it."""
    template: str
    """The format as that program's configuration has it."""

    def pattern(self, wanted: Callable[[str], bool] = lambda _: True) -> str:
        """Translate it for RE2, with a named group for each variable that is `wanted`."""
        text, taken = _as_nginx(_unquote(self.template.strip())), set()

        def group(name: str, value: str) -> str:
            captured = name not in taken and wanted(name)
            taken.add(name)
            return f"(?P<{name}>{value})" if captured else f"(?:{value})"

        parts, done = ["^"], 0
        for piece in _PIECE.finditer(text):
            parts.append(_literal(text[done : piece.start()]))
            name, done = piece[1] or piece[2], piece.end()
            if name is None:
                parts.append(".*?")
            elif name == "request":  # A request that is malformed has no path.
                method, path = group("method", "[A-Z]+"), group("path", r'[^ "]+')
                parts.append(f"(?:{method} {path})?{_QUOTED}")
            else:
                parts.append(group(name, _value_pattern(name, text[done:])))
        return "".join([*parts, _literal(text[done:]), "$"])


def _value_pattern(name: str, following: str) -> str:
    """Return the pattern of a variable's value, given the text that follows it."""
    end = " " if following[:1] in ("", "$", "\t") or following.startswith("...") else following[0]
    if name in _VALUES:
        return _VALUES[name]
    if name.startswith("upstream_") and (end == " " or name.endswith("_time")):
        one = _UPSTREAM_TIME if re.search("(response|connect|header)_time", name) else r"[^\s,]*"
        return f"(?:{one})(?:{_NEXT_UPSTREAM}(?:{one}))*"
    return {'"': _QUOTED, " ": r"\S*"}.get(end) or f"[^{re.escape(end)}]*"


def _literal(text: str) -> str:
    return r"[ \t]".join(map(re.escape, re.split("[ \t]", text)))


def _unquote(text: str) -> str:
    """Strip the directive and the quotation marks with which a format may have been pasted."""
    directive = _DIRECTIVE.match(text)
    if directive or text.startswith("'") or _STRING.fullmatch(text):
        strings = _STRING.findall(text, directive.end() if directive else 0)
        text = "".join(single + double for single, double in strings)
    return text.replace('\\"', '"').replace("\\t", "\t").removesuffix("\\n")


def _as_nginx(text: str) -> str:
    """Replace the fields of an Apache format by nginx's variables."""

    def variable(field: re.Match[str]) -> str:
        name, letter = field["name"], field["letter"]
        if name and letter == "t":
            # Only nginx's names of a time stand for the end of a request.
            nginx = "$fraction" if "frac" in name else "$time_local" if "end:" in name else "$time"
        elif name and letter == "T":
            nginx = _APACHE_UNITS.get(name, "$unknown")
        elif name and letter in _APACHE_NAMED:
            nginx = "$" + _APACHE_NAMED[letter] + re.sub("[^a-z0-9]", "_", name.lower())
        else:
            nginx = _APACHE.get(letter, f"$field_{letter}")
        return re.sub(r"\$(\w+)", r"${\1}", nginx)

    return text if "$" in text else _APACHE_FIELD.sub(variable, text)
