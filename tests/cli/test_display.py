import io
import json
import os
import pty
import re

import pytest
from rich.console import Console

from mendflow.cli.display.live import _Region

HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]:smile:\x9b\u202e"


def timeless(text):
    return re.sub(r"  run \w+| (in)? \d[\d.]*m?s", "", text)


def test_the_tree_shows_each_step_where_it_belongs(cli):
    cli.workflow("steps: [{id: inner, fail: no way}]", "kid")
    cli.workflow("""
        on_failure: rollback
        steps:
          - {action: "steps:echo", undo: [{id: back, set: 0}]}
          - id: loop
            for_each: [1, 2]
            on_error: {steps: [{id: route, set: 0}], then: ignore}
            steps: [{id: a, set: 0}, {id: b, fail: odd, when: item == 1}]
          - {call: kid, finalize: [{id: tidy, set: 0}]}
        finalize: [{id: close, set: 0}]
    """)
    assert timeless(cli("run", "main", exits=1).stdout).split("\n\n")[0].splitlines() == [
        "✗ main  failed",
        "├─ ↶ echo  undone",
        "│  └─ undo: ✓ back",
        "├─ ✓ loop",
        "│  ├─ item 0",
        "│  │  ├─ ✓ a[0]",
        "│  │  └─ ✗ b[0]  failed, ignored",
        "│  │     │ WorkflowError: odd",
        "│  │     └─ on error: ✓ route[0]",
        "│  └─ item 1",
        "│     ├─ ✓ a[1]",
        "│     └─ - b[1]  skipped",
        "├─ ✗ kid  failed, rolled back",
        "│  │ ChildWorkflowError: The child run of kid failed: no way",
        "│  ├─ child: ✗ kid  failed",
        "│  │  └─ ✗ inner  failed",
        "│  │       WorkflowError: no way",
        "│  └─ finalize: ✓ tidy",
        "└─ finalize: ✓ close",
    ]


def test_a_long_loop_stays_short_and_its_early_errors_are_still_listed(cli):
    cli.workflow("""
        steps:
          - for_each: "{{ input }}"
            steps: [{id: each, fail: unlucky, when: item == 13, on_error: ignore}, {set: 0}]
    """)
    shown = cli("run", "main", "--input", json.dumps(list(range(3000)))).stdout
    assert "3,000 items" in shown
    assert "each[13]  ignored  WorkflowError: unlucky" in shown
    assert len(shown.splitlines()) < 15


@pytest.fixture
def terminal(cli):
    """Starts a command on a terminal, and gives a function that reads until a text has appeared."""
    ours, theirs = pty.openpty()

    def start(*words):
        env = cli.env | {"TERM": "xterm", "COLUMNS": "200", "LINES": "50"}
        cli.start(*words, stdout=theirs, stderr=theirs, env=env)
        seen = bytearray()

        def until(text):
            while text not in re.sub(r"\x1b\[[\d;]*m", "", seen.decode(errors="ignore")):
                seen.extend(os.read(ours, 65536))
            return seen.decode(errors="ignore")

        return until

    yield start
    os.close(ours)
    os.close(theirs)


def test_a_terminal_shows_the_run_live_and_obeys_nothing_in_its_data(cli, terminal):
    cli.workflow("""
        steps:
          - {action: "steps:noisy", with: {text: "{{ input }}"}}
          - {action: log, with: {message: "{{ input }}"}}
          - steps:held
          - {action: "steps:refuse", with: {message: "{{ input }}"}}
    """)
    until = terminal("run", "main", "--input", json.dumps(HOSTILE))
    until("▸ held  running")
    cli.write("go", "")
    shown = until("give it up")
    assert r"ValueError: \x1b]0;title\x07\x1b[2J[bold red]:smile:\x9b\u202e" in shown
    assert not re.search("\x1b]|\x1b\\[2J|[\x07\x9b\u202e]", shown)


def test_all_that_steps_print_reaches_a_terminal_in_order_before_the_result(cli, terminal):
    cli.write("say.py", "async def number(n):\n    print(f'<{n}>')")
    cli.workflow("steps: [{for_each: '{{ input }}', steps: [{action: 'say:number', with: {n: '{{ item }}'}}]}]")
    shown = terminal("run", "main", "--input", json.dumps(list(range(500))))("Output")
    assert re.findall(r"<(\d+)>", shown) == [str(n) for n in range(500)]


def test_a_printed_line_waits_for_no_frame_as_the_process_may_die_first():
    screen = io.StringIO()
    _Region(Console(file=screen), "").print_above("last words\n")
    assert screen.getvalue() == "last words\n"


def test_a_terminal_cuts_a_list_to_its_width_in_cells(cli, terminal):
    cli.workflow(f"steps: [{{fail: {'漢' * 150}}}]")
    cli.incident()
    shown = re.sub(r"\x1b\[[\d;]*m", "", terminal("incidents")("how to recover"))
    (row,) = (line for line in shown.splitlines() if "漢" in line)
    assert row.endswith("…")
    assert len(row) + row.count("漢") == 200


def test_a_bulk_redrive_has_a_progress_bar(cli, terminal):
    cli.workflow("steps: [{action: 'steps:needs', with: {file: fix}}, {action: 'steps:held', when: input}]")
    cli.incident("--input", "false")
    cli.incident("--input", "true")
    cli.write("fix", "")
    until = terminal("redrive", "--all")
    until("1/2")
    cli.write("go", "")
    assert "Redriving" in until("Redrove 2 runs: 2 completed.")


def test_the_tree_shows_a_python_step_that_is_called_inside_and_outside_a_loop(cli):
    cli.write(
        "workflows/flows.py",
        """
        import mendflow

        @mendflow.step
        def send(n: int) -> int:
            return n

        @mendflow.workflow
        async def main(input: dict) -> list:
            await send(0)
            return await mendflow.each([1, 2], send)
        """,
    )
    assert timeless(cli("run", "main").stdout).split("\n\n")[0].splitlines() == [
        "✓ main  completed",
        "├─ ✓ send",
        "└─ ✓ each",
        "   ├─ ✓ send[0]",
        "   └─ ✓ send[1]",
    ]
