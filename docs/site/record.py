"""Records the README's terminal session as `docs/images/mending.svg`. Run it with `.venv/bin/python`.

The commands really run, on a terminal and in a temporary project, and the picture holds what they leave on the screen.
Only the pace of the typing and the pauses are made up.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from html import escape
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

PICTURE = Path(__file__).parents[1] / "images/mending.svg"
COLUMNS, CELL, LINE, MARGIN = 88, 7.8, 17, 14  # characters, and then pixels
KEYSTROKE, PAUSE, READING = 0.035, 0.6, 4.0  # seconds
BACKGROUND = "#16181d"
ERASE_LINE = "\x1b[2K"  # a command erases its live view with this, and then prints its result

ORDERS = """import mendflow

POSTAGE = {"DE": 5}


@mendflow.step
def charge(country: str) -> str:
    return "paid"


@mendflow.step(retry=2)
def ship(country: str) -> int:
    return POSTAGE[country]


@mendflow.workflow
async def orders(country: str) -> dict:
    return {"card": await charge(country), "postage": await ship(country)}
"""


def session(project: Path) -> Iterator[tuple[str, str]]:
    """Fails a run, mends its code and redrives it. Yields each command with what it printed."""
    (project / "workflows").mkdir()
    (project / "workflows/orders.py").write_text(ORDERS)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    env = {"PATH": path, "LANG": "C.UTF-8", "TERM": "xterm", "COLUMNS": str(COLUMNS), "LINES": "50"}

    def typed(command: str, exits: int = 0) -> tuple[str, str]:
        screen, terminal = os.openpty()
        process = subprocess.Popen(command, shell=True, cwd=project, env=env, stdout=terminal, stderr=terminal)
        os.close(terminal)
        printed = b""
        with (
            os.fdopen(screen, "rb", buffering=0) as stream,
            contextlib.suppress(OSError),
        ):  # Linux ends it with an error
            while chunk := stream.read(4096):
                printed += chunk
        if process.wait() != exits:
            sys.exit(f"`{command}` exited with {process.returncode}:\n{printed.decode()}")
        return command, printed.decode().rpartition(ERASE_LINE)[2].replace("\r", "")

    yield (failed := typed("""mendflow run orders --input '"FR"'""", exits=1))
    incident = re.findall(r"mendflow redrive (\w+)", Text.from_ansi(failed[1]).plain)[0]
    yield typed("""sed -i 's/"DE": 5/"DE": 5, "FR": 7/' workflows/orders.py   # mend the bug""")
    yield typed(f"mendflow redrive {incident}")


def drawn(line: Text, row: int) -> str:
    """Each piece is placed at its own column, so that the lines stay aligned in any font."""
    pieces, column = [], 0
    for text, style, _ in line.render(Console()):
        color = style.color.get_truecolor(MONOKAI).hex if style and style.color else None
        look = (f' fill="{color}"' if color else "") + (' opacity=".65"' if style and style.dim else "")
        look += ' font-weight="bold"' if style and style.bold else ""
        if text.strip():
            place = f'x="{MARGIN + column * CELL:.1f}" y="{MARGIN + row * LINE + 13}"'
            pieces.append(f'<text {place} textLength="{len(text) * CELL:.1f}"{look}>{escape(text, quote=False)}</text>')
        column += len(text)
    return "".join(pieces)


def picture(commands: list[tuple[str, str]]) -> str:
    """An SVG that plays in a loop. Without animation it shows the whole session."""
    width = round(2 * MARGIN + COLUMNS * CELL)
    shapes, changes, row, now = [], [], 0, 0.0

    def add(shape: str, before: str, after: str, lasts: float = 0.02) -> None:
        shapes.append(f'<g id="s{len(shapes)}">{shape}</g>')
        changes.append((now, now + lasts, before, after))

    for command, output in commands:
        add(drawn(Text.assemble(("$ ", "green"), (command, "bold")), row), "opacity:0", "opacity:1")
        now += PAUSE
        # A cover slides off the command, which looks like typing.
        size = f'y="{MARGIN + row * LINE}" width="{width}" height="{LINE}"'
        typing, covered = len(command) * KEYSTROKE, MARGIN + 2 * CELL - width
        cover = f'<rect x="{width}" {size} fill="{BACKGROUND}"/>'
        ends = (f"transform:translateX({left:.1f}px)" for left in (covered, covered + len(command) * CELL))
        add(cover, *ends, typing)
        now += typing + PAUSE
        lines = Text.from_ansi(output.rstrip()).split(allow_blank=True) if output else []
        add("".join(drawn(line, row + 1 + index) for index, line in enumerate(lines)), "opacity:0", "opacity:1")
        row += 1 + len(lines)
        now += READING if lines else 0

    total = now + READING
    rules = "\n".join(
        f"#s{index}{{animation:s{index} {total:.1f}s linear infinite}}"
        f"@keyframes s{index}{{0%,{start / total:.2%}{{{before}}}{end / total:.2%},to{{{after}}}}}"
        for index, (start, end, before, after) in enumerate(changes)
    )
    height, body = 2 * MARGIN + row * LINE, "\n".join(shapes)
    return f"""<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<style>text{{font-family:ui-monospace,Menlo,Consolas,monospace;font-size:13px;white-space:pre}}
@media (prefers-reduced-motion:no-preference){{{rules}}}</style>
<rect width="{width}" height="{height}" fill="{BACKGROUND}"/>
<g fill="#e4e6eb" xml:space="preserve">{body}</g></svg>
"""


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="shop-") as folder:
        PICTURE.write_text(picture(list(session(Path(folder)))))
