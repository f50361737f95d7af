import re
from pathlib import Path
from typing import get_args

import pytest
from definition.support import check
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.definition.checks.findings import WarningName
from mendflow.definition.checks.retries import total_wait
from mendflow.definition.project import load_project
from mendflow.definition.tree import Backoff

ROOT = Path(__file__).parents[2]
GET = {"action": "http", "with": {"url": "https://example.com"}}
HOOKED = {"triggers": [{"webhook": {"path": "a"}}], "steps": ["a:one"]}
POST = {"action": "http", "with": {"method": "post", "url": "https://example.com"}}
IGNORES = {"action": "a:one", "on_error": "ignore"}


def names(checked):
    assert checked.errors == []
    return [re.search(r"allow ([\w-]+)`\)$", warning.message)[1] for warning in checked.warnings]


def handling(*handlers, step=None):
    return [(step or {"action": "a:one"}) | {"on_error": [{"then": "resume"} | each for each in handlers]}]


def handler(*steps, watch="all"):
    return {"triggers": [{"error": {"watch": watch}}], "steps": list(steps)}


CASES = {
    "unreachable-handler": (
        [
            handling({}, {"errors": ["A"]}),
            handling({"errors": ["A", "B"]}, {"errors": "B", "when": "error"}),
            handling({"errors": "CommandError"}, step=GET),
            handling({"errors": "NotFound"}, step=POST | {"verify": ["a:find"]}),
            handling({"errors": "ConnectionError"}, step={"group": [{"set": 1}]}),
            {"steps": [{"fail": "no"}], "on_error": {"errors": "CancelledError", "then": "stop"}},
        ],
        [
            handling({"when": "error"}, {"errors": "A"}, {"errors": ["A", "B"]}, {}),
            handling({"errors": "RateLimitError"}, {"errors": "Exception"}, step=GET),
            handling({"errors": "Late"}, step={"group": [{"fail": {"type": "Late"}}]}),
        ],
    ),
    "misspelt-error": (
        [
            *(handling({"errors": type}) for type in ("ConectionError", "ratelimiterror", "RateLimit", "TimeoutEror")),
            [{"action": "a:one", "retry": {"except": ["ValueErorr"]}}],
            [{"fail": {"type": "CardDeclined"}}, *handling({"errors": "CardDeclinde"})],
        ],
        [handling({"errors": ["ConnectError", "ValidationError", "DatabaseError", "ServerError", "KeyError"]})],
    ),
    "unheard-failure": (
        [HOOKED, {"main": HOOKED, "settings": {"notifications": [{"events": ["JOB_WARNING"], "email": {"to": "a"}}]}}],
        [
            {"main": HOOKED, "alert": handler("a:tell")},
            {"main": HOOKED, "settings": {"notifications": [{"events": ["JOB_FAILED"], "email": {"to": "a"}}]}},
            HOOKED | {"error_workflow": "disabled"},
        ],
    ),
    "server-error-not-retried": (
        [
            [POST | {"retry": 3}],
            [POST | {"retry": {"errors": ["ServiceError"]}}],
            {
                "defaults": {"retry": 3},
                "steps": [{"action": "a:one", "finalize": [POST | {"with": {"method": "PATCH"}}]}],
            },
        ],
        [
            [POST],
            [GET | {"retry": 3}],
            *([POST | {"retry": 3, "idempotent": said}] for said in (True, False)),
            [POST | {"retry": 3, "verify": ["a:find"]}],
            [POST | {"retry": {"errors": ["RateLimitError"]}}],
            [POST | {"retry": 3, "with": {"method": "{{ input.method }}"}}],
            [{"action": "a:one", "verify": {"steps": [POST | {"retry": 3, "timeout": 5}, {"set": 1}]}}],
        ],
    ),
    "timeout-not-retried": (
        [
            [{"action": "a:one", "retry": 3, "timeout": "5s"}],
            {"defaults": {"retry": 3}, "steps": [{"action": "shell", "timeout": 5}]},
        ],
        [
            [{"action": "a:one", "retry": 3, "timeout": "5s", "idempotent": False}],
            [{"action": "a:one", "retry": 3, "timeout": {"total": "5m"}}],
            [GET | {"retry": 3, "timeout": 5}],
            [{"action": "a:one", "retry": 3, "timeout": "5s", "verify": ["a:find"]}],
        ],
    ),
    "retries-exceed-timeout": (
        [
            [GET | {"retry": {"attempts": 5, "delay": "1m"}, "timeout": {"total": "15m"}}],
            {"timeout": "1m", "steps": [GET | {"retry": {"attempts": 2**62}}]},
        ],
        [
            [GET | {"retry": {"attempts": 5, "delay": "1m"}, "timeout": {"total": "16m"}}],
            {"timeout": "1m", "steps": ["slack"]},
        ],
    ),
    "ignore-skips-rest": (
        [
            [IGNORES, "a:two"],
            [{"group": [IGNORES]}, "a:two"],
            [{"action": "a:one", "on_error": {"steps": ["log"]}}, "a:two"],
            {"steps": ["a:one", "a:two"], "on_error": "ignore"},
        ],
        [
            ["a:two", IGNORES],
            [{"for_each": [1], "steps": [IGNORES, "a:two"]}, "a:three"],
            [{"group": ["a:one", "a:two"], "on_error": "ignore"}, "a:three"],
            [{"action": "a:one", "on_error": {"steps": ["log"], "then": "ignore"}}, "a:two"],
        ],
    ),
    "call-instead-of-redrive": (
        [
            {"main": ["a:one"], "fix": handler({"call": "{{ input.failed_workflow_id }}"})},
            {"main": ["a:one"], "fix": handler({"call": "main"}, watch=["main"])},
            {"main": ["a:one"], "fix": handler({"call": "main", "with": "{{ input.input }}"})},
            handling({"steps": [{"call": "main"}]}),
        ],
        [{"main": ["a:one"], "fix": handler({"call": "main", "with": {"text": "{{ input.error_message }}"}})}],
    ),
}


@pytest.mark.parametrize(
    ("project", "expected"),
    [(each, [name]) for name, (loud, _) in CASES.items() for each in loud]
    + [(each, []) for _, quiet in CASES.values() for each in quiet],
)
def test_a_warning_fires_where_it_applies_and_nowhere_else(project, expected):
    assert names(check(**project) if "main" in project else check(project)) == expected


@pytest.mark.parametrize(
    ("top", "above", "beside", "later", "silent"),
    [
        ("", "", "# mendflow: allow ignore-skips-rest", "", True),
        ("", "#Mendflow: allow misspelt-error, ignore-skips-rest because it is optional", "", "", True),
        ("# mendflow: allow ignore-skips-rest", "", "", "", True),
        ("", "", "# mendflow: allow misspelt-error", "", False),
        ("", "", "", "# mendflow: allow ignore-skips-rest", False),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_comment_silences_the_warning_it_names_where_it_stands(top, above, beside, later, silent, newline):
    lines = [top, "name: A", "steps:", above, "", "- action: a:one", f"  on_error: ignore {beside}", f"- a:two {later}"]
    assert names(check(newline.join(lines))) == ([] if silent else ["ignore-skips-rest"])


def test_a_comment_with_a_misspelt_name_is_reported():
    (warning,) = check("steps:\n- a:one  # mendflow: allow unheard-brake").warnings
    assert warning.line == 2
    assert "did you mean `unheard-break`" in warning.message


def test_a_comment_still_silences_when_the_file_comes_from_the_cache(folder):
    folder.workflow("triggers:\n- webhook: {path: a}  # mendflow: allow unheard-failure\nsteps: [log]")
    (folder.path / ".mendflow").mkdir()
    assert [load_project(folder.path, None, lambda _: True).warnings for _ in range(2)] == [[], []]
    assert (folder.path / ".mendflow/definitions.json").exists()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 60), st.floats(0, 50), st.sampled_from([1, 1.1, 2, 7]), st.floats(0, 5000))
def test_the_total_wait_is_the_sum_of_the_waits(attempts, delay, backoff, max_delay):
    policy = Backoff(attempts=attempts, delay=round(delay, 3), backoff=backoff, max_delay=max_delay)
    assert total_wait(policy) == pytest.approx(sum(map(policy.wait_after, range(1, attempts))))


def test_every_warning_is_documented():
    documented = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs/reference/warnings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(get_args(WarningName))
