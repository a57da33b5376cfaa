"""Users' text, made safe to stand in C."""

import re
from collections.abc import Iterable

_LONGEST_COMMENT = 100


def string_literal(text: str) -> str:
    """Octal escapes end by themselves, unlike hexadecimal ones. Question marks could form trigraphs."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data) + '"'


def comment(text: str) -> str:
    shortened = text if len(text) <= _LONGEST_COMMENT else f"{text[: _LONGEST_COMMENT // 2]}...{text[-45:]}"
    return "/* " + re.sub(r"[^\w ,.:;/()\[\]<>=+#-]", "_", shortened, flags=re.ASCII) + " */"


def identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def array_literal(c_type: str, items: Iterable[object]) -> str:
    listed = ", ".join(map(str, items))
    return f"(const {c_type}[]){{{listed}}}" if listed else "NULL"
