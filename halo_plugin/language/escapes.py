"""Read text however an agent has escaped it: as JSON, as a Python literal, as HTML or for a URL."""

import html
import re
from urllib.parse import unquote

ESCAPE = re.compile(
    r"\\+u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\+u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|(?P<bytes>\\+x[c-fC-F][0-9a-fA-F](?:\\+x[89abAB][0-9a-fA-F]){1,3})"
    r"|\\+(?P<code>u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5})"
    r"|\\+(?P<letter>[nrt\"'/])"
    r"|(?P<entity>&#?\w{2,8};)"
    r"|(?P<percent>(?:%[0-9A-F]{2})+)"
)
# These scripts put no space between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")


def decode(escape: re.Match[str]) -> str:
    if escape["high"]:
        return bytes.fromhex(escape["high"] + escape["low"]).decode("utf-16-be")
    if escape["bytes"]:
        return bytes.fromhex(re.sub(r"\\+x", "", escape["bytes"])).decode(errors="replace")
    if escape["code"]:
        return chr(int(escape["code"][1:], 16))
    if letter := escape["letter"]:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(letter, letter)
    return html.unescape(escape[0]) if escape["entity"] else unquote(escape[0])


def unescaped(text: str) -> str:
    return ESCAPE.sub(decode, text)


def words_in(text: str) -> list[str]:
    return [word.casefold() for word in WORD.findall(text)]
