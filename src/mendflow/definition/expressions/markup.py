"""Turns HTML into text that a person can read."""

import html
import re

from mendflow.base.values import Json
from mendflow.definition.expressions.runtime import CALL_COST, Budget, as_text

_PIECE = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|head)\b.*?(?:</\1\s*>|\Z)|<[!?][^<>]*+>"
    r"|<(?P<end>/?)(?P<tag>[a-z][\w:-]*+)(?P<attributes>[^<>]*+)>|(?P<text>[^<]++|<)",
    re.IGNORECASE | re.DOTALL,
)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
# How many line breaks stand before and after each block.
_BREAKS = dict.fromkeys(("div", "li", "tr", "dt", "dd", "section", "article", "header", "footer", "nav", "form"), 1)
_BREAKS |= dict.fromkeys(("p", "ul", "ol", "table", "blockquote", "pre", "hr", *_HEADINGS), 2)


def html_to_text(budget: Budget, value: Json, upper_headings: bool = False) -> str:
    """Each block starts a line, and the address of a link or an image follows it in square brackets."""
    parts: list[str] = []
    breaks, link, shouting, verbatim = 0, "", False, False
    for piece in _PIECE.finditer(as_text(value)):
        budget.spend(2 * CALL_COST)
        tag, opens, words = (piece["tag"] or "").lower(), not piece["end"], piece["text"] or ""
        breaks = breaks + 1 if tag == "br" else max(breaks, _BREAKS.get(tag, 0))
        if tag in _HEADINGS:
            shouting = upper_headings and opens
        elif tag == "pre":
            verbatim = opens
        elif tag == "a":
            words, link = ("", _attribute(piece, "href")) if opens else (_bracketed(link), "")
        elif tag == "img":
            words = _attribute(piece, "alt") + _bracketed(_attribute(piece, "src"))
        elif opens:
            words = {"li": "* ", "td": " ", "th": " "}.get(tag, words)
        if not verbatim:
            words = re.sub(r"[ \t\r\n\f]+", " ", words)
            words = words.lstrip(" ") if breaks or not parts or parts[-1].endswith(" ") else words
        if words:
            if breaks and parts:
                parts[-1] = parts[-1].rstrip(" ") + "\n" * breaks
            parts.append(html.unescape(words).upper() if shouting else html.unescape(words))
            breaks = 0
    return "".join(parts).rstrip(" ")


def _attribute(tag: re.Match[str], name: str) -> str:
    found = re.search(rf"""\s{name}\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++))""", tag["attributes"], re.IGNORECASE)
    return found[found.lastindex or 0] if found else ""


def _bracketed(address: str) -> str:
    return f" [{address.removeprefix('mailto:')}]" if address and not address.startswith("#") else ""
