"""The modules of Make's text parser."""

from collections.abc import Sequence

from mendflow.importers.code import Code, Key, Unconvertible, code
from mendflow.importers.draft import Step
from mendflow.importers.make import functions, patterns
from mendflow.importers.make.modules import Module
from mendflow.importers.source import Source

_NEWLINES = {"": "\n", "lf": "\n", "crlf": "\r\n", "cr": "\r"}


def _match(it: Module) -> list[Step]:
    """A match is a list: the whole of it, and then its groups."""
    flags = _flags(it.settings)
    found = patterns.search(_pattern(it), flags)
    it.settings.get("advancedParser", "ignoreInfiniteLoopsWhenGlobal")
    places = {"__IMTMATCH__": 0}
    for place, name in enumerate(found.groups, 1):
        places |= {f"${place}": place} | ({name: place} if name else {})

    def field(match: Code, keys: Sequence[Key]) -> Code:
        if keys and keys[0] == "i":
            return match.choose(1, None)
        return match.at(places[keys[0]], *keys[1:]) if keys and keys[0] in places else code(None)

    it.bundle = lambda match: lambda keys: field(match, keys)
    it.substitute = lambda bundle: [
        next((bundle[name] for name in bundle if places.get(name) == place), None)
        for place in range(len(found.groups) + 1)
    ]
    text = code(it.text("text")).as_text()
    if "g" in flags or it.is_feeder:
        it.gives_many, it.position = True, "i"
        matches = text.pipe("regex_findall", found.pattern)
        return [{"id": it.id, "set": matches if "g" in flags else matches.cut(None, 1)}]
    return [{"id": it.id, "set": text.pipe("regex_search", found.pattern)}, *unless_matched(it)]


def unless_matched(it: Module) -> list[Step]:
    """The step that ends the route if the module's own step gave null."""
    if it.settings.flag("continueWhenNoRes"):
        return []
    return [{"id": it.draft.new_id(f"{it.id}_no_match"), "when": Code(it.id).passes("null"), "exit": "route"}]


def _replace(it: Module) -> list[Step]:
    flags = _flags(it.mapper)
    pattern = patterns.regex(_pattern(it), flags)
    text = functions.replace_matches(code(it.text("text")), pattern, code(it.text("value")), "g" in flags)
    return [{"id": it.id, "set": {"text": text}}]


def _html_to_text(it: Module) -> list[Step]:
    if (newline := _NEWLINES.get(it.mapper.text("newline"))) is None:
        raise Unconvertible("its line break is computed")
    options = {"upper_headings": True} if it.mapper.flag("uppercaseHeadings") else {}
    text = code(it.text("html")).pipe("html_to_text", **options)
    it.draft.differs("Make does not say how it lays out the text, so spaces and line breaks may fall elsewhere")
    return [{"id": it.id, "set": {"text": text if newline == "\n" else text.pipe("replace", "\n", newline)}}]


def _pattern(it: Module) -> str:
    pattern = it.settings.text("pattern") or it.text("pattern")
    if not isinstance(pattern, str):
        raise Unconvertible("its pattern is computed")
    return pattern


def _flags(options: Source) -> str:
    letters = {"g": "global", "m": "multiline", "s": "singleline"}
    return "i" * (not options.flag("sensitive")) + "".join(each for each in letters if options.flag(letters[each]))


CONVERTERS = {
    "regexp:Parser": _match,
    "regexp:AdvancedParser": _match,
    "regexp:Replace": _replace,
    "regexp:HTMLToText": _html_to_text,
}
