"""No message of the engine's reaches the console with a command or an option for which it has a control."""

import ast
import json
import re
import subprocess
from pathlib import Path

from console.support import SOURCE

import mendflow

HAS_A_CONTROL = re.compile(
    r"`mendflow (redrive|rollback|settle|dismiss|pause|unpause|cancel|signal|incidents|runs|tokens|secrets|take|mute)"
    r"|--(input|with|output|original|from|pass-over|assume|step)\b"
)
# Doctor's remedies become links, and the dialogs ask in such a way that these refusals of answers cannot arise.
NOT_SHOWN = re.compile(r"Run `mendflow secrets set|--assume is|--step|--output goes with")
TRANSLATE = """
const fs = require("fs"), exports = {};
eval(require("typescript").transpile(fs.readFileSync("src/ui/wording.ts", "utf8"), {module: "commonjs"}));
console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map(exports.inConsoleWords)));
"""


def texts(node):
    """The strings in it that are no docstrings, with an X for each value that is put in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def test_no_message_advises_a_command_where_a_control_exists(bundle):
    package = Path(mendflow.__file__).parent
    files = [file for part in ("base", "engine", "server") for file in (package / part).rglob("*.py")]
    messages = [text for file in files for text in texts(ast.parse(file.read_text())) if HAS_A_CONTROL.search(text)]
    command = ["node", "--input-type=commonjs", "--eval", TRANSLATE]
    shown = json.loads(subprocess.check_output(command, cwd=SOURCE, input=json.dumps(messages), text=True))
    assert len(shown) > 20
    assert [text for text in shown if HAS_A_CONTROL.search(text) and not NOT_SHOWN.search(text)] == []
