"""How many bundles a module gives. A blueprint does not say, so its name, its settings and its readers decide."""

import json
import re

from mendflow.importers.source import Source

_SEARCH = re.compile(r":(Action)?(search|list|filter)", re.IGNORECASE)
_OTHERS = re.compile(
    r":(Action|Trigger)?(search|list|filter|watch|new|poll|iterate|select|feed|ParseCSV)"
    r"|^regexp:(\w*Parser|GetElements)|^builtin:Basic(Feeder|Repeater)",
    re.IGNORECASE,
)


def may_be_many(module: Source) -> bool:
    """Whether it can give no bundle, or several."""
    fields = module.child("parameters").value | module.child("mapper").value
    named = _OTHERS.search(module.text("module")) is not None
    return "__IMTHOOK__" not in fields and (named or "limit" in fields or "continueWhenNoRes" in fields)


def at_most_one(module: Source) -> bool:
    """Whether it looks for a pattern's first match alone."""
    return module.text("module").endswith("Parser") and not module.child("parameters").flag("global")


def gives_an_empty_one(module: Source, following: list[Source]) -> bool:
    """Whether finding nothing gives one empty bundle, whose `__IMTLENGTH__` is 0, so that the flow goes on."""
    for options in (module.child("parameters"), module.child("mapper")):
        if options.value.get("continueWhenNoRes") is not None:
            return options.value["continueWhenNoRes"] in (True, "true")
    if _SEARCH.search(module.text("module")) and not module.text("module").startswith("datastore:"):
        return True
    # A filter that waits for that bundle shows that it comes.
    length = rf'"a": "\{{\{{{re.escape(module.text("id"))}\.`?__IMTLENGTH__`?\}}\}}"'
    nothing = r'"b": "?0"?, "o": "\w+:(equal|lessorequal)|"b": "?1"?, "o": "number:less"'
    return (
        re.search(f"{length}, ({nothing})", json.dumps([each.value for each in following], sort_keys=True)) is not None
    )
