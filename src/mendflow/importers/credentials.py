"""Takes the credentials out of a file before it is converted, so that none reaches the workflow or the report."""

import re

from mendflow.base.values import Json
from mendflow.definition.documents import Document, Pointer
from mendflow.importers.code import SECRET, secret_mark
from mendflow.importers.report import Secret

_WORDS = (
    r"pass(?:word|wd|phrase)|pwd|authpass|secret|token|authorization|cookie|credentials?"
    r"|(?:api|access|secret|private|subscription|license|auth|anon|app|functions)[-_ ]?key"
)
_NAME = re.compile(rf"(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!sync)(?<!continuation)(?:{_WORDS})$", re.IGNORECASE)
_NOT_COMPUTED = r"(?![^\s\"&#]{0,200}(?:\{\{|\$\{))"
# The group that matched is the credential, and its name goes into the secret's.
_IN_TEXT = re.compile(
    rf"""
      ://[^\s/?#:"@{{}}]{{0,200}}+:{_NOT_COMPUTED}(?P<password>[^\s/?#"@]{{1,500}}+)(?=@)
    | [?&](?:[\w-]{{0,30}}?(?<!page)(?<!page_)(?:{_WORDS})|key|sig|signature|appid|auth)=
        {_NOT_COMPUTED}(?P<key>[^\s&#"'<>)]{{4,}}+)
    | (?<!page)(?<!page_)(?:{_WORDS})\\?["']\s*:\s*\\?["'](?:Bearer\ )?+(?P<field>[^"'\\{{}}]{{4,}}+)(?=\\?["'])
    | \bBearer\ (?P<bearer>[\w.~+/=-]{{16,}}+)
    | (?:hooks\.slack\.com/(?:services|triggers|workflows)|discord(?:app)?\.com/api/webhooks
        |maker\.ifttt\.com/trigger/[\w-]{{1,100}}+(?:/json)?/with/key
        |hooks\.zapier\.com/hooks|hook\.(?:\w{{1,10}}\.)?(?:make|integromat)\.com)/(?P<hook>[\w/-]{{12,}}+)
    | (?-i:(?:(?<![\w-])|(?<=/bot))(?P<token>
        xox[a-z]-[\w-]{{10,}}+ | (?:sk|pk|rk)[-_](?=[\w-]{{0,60}}\d)[\w-]{{20,}}+ | gh[pousr]_\w{{30,}}+
        | (?:github_pat|apify_api|shpat)_\w{{20,}}+ | AKIA[0-9A-Z]{{16}} | AIza[\w-]{{35}} | \d{{6,12}}:[\w-]{{35}}
        | eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]++ ))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_EDITOR_DATA = ("restore", "expect", "interface", "samples")


def is_credential(name: str) -> bool:
    return _NAME.search(name[-60:].strip()) is not None


def masked(text: str) -> str:
    return re.sub("[\ud800\ud801]", "", SECRET.sub("***", text))


class Credentials:
    def __init__(self, workflow: str) -> None:
        self._prefix = _upper(workflow)[:24].rstrip("_")
        self._by_value: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self.secrets: dict[str, Secret] = {}

    def outside(self, name: str, source: str) -> str:
        """The mark of a secret that the file only refers to."""
        name = _upper(name) or "SECRET"
        return secret_mark(self.secrets.setdefault(name, Secret(name, source)).name)

    def take_out(self, document: Document) -> Json:
        def clean(value: Json, name: str, at: Pointer) -> Json:
            if isinstance(value, list):
                return [clean(item, name, (*at, place)) for place, item in enumerate(value)]
            if isinstance(value, dict):
                if at[-2:-1] == ("metadata",) and at[-1] in _EDITOR_DATA:
                    return {}
                return {key: clean(item, _name_of(key, value, name), (*at, key)) for key, item in value.items()}
            if is_credential(name) and type(value) in (str, int) and not re.search(r"\{\{|\$\{|^=|^\s*$", str(value)):
                scheme = re.match(r"(?:Bearer|Basic|Token|Bot) +(?=\S)|", str(value), re.IGNORECASE)
                start = scheme.end() if scheme else 0
                return str(value)[:start] + mark(str(value)[start:], name, at)
            return _IN_TEXT.sub(lambda found: within(found, at), value) if isinstance(value, str) else value

        def within(found: re.Match[str], at: Pointer) -> str:
            name = str(found.lastgroup)
            return found[0][: found.start(name) - found.start()] + mark(found[name], name, at)

        def mark(value: str, name: str, at: Pointer) -> str:
            if value not in self._by_value:
                base = _upper(f"{self._prefix}_{name[-40:]}")
                count = self._counts[base] = self._counts.get(base, 0) + 1
                key = next((key for key in reversed(at) if isinstance(key, str)), "")
                place = f"the credential in `{key}` on line {document.line(at)} of the file"
                self._by_value[value] = self.outside(base if count == 1 else f"{base}_{count}", place)
            return self._by_value[value]

        return clean(document.value, "", ())


def _name_of(key: str, owner: dict[str, Json], outer: str) -> str:
    """A `value` goes by the `name` beside it, or beside the `parameters` that hold it."""
    if key == "parameters" or (key == "value" and ("name" in owner or "key" in owner)):
        name = owner.get("name", owner.get("key"))
        return name if isinstance(name, str) and (key == "value" or isinstance(owner[key], dict)) else key
    return outer if key == "value" else key


def _upper(name: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    return re.sub(r"^(?=\d)", "S", "_".join(words).upper())
