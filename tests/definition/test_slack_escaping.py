"""Data cannot mention anyone through any part of a Slack message."""

import pytest

from mendflow.definition.builtins import BUILTINS
from mendflow.definition.expressions.template import Style, Value

LOUD = "<!channel> *@here* & ada@here.example"
QUIET = "&lt;!channel&gt; *@\u200bhere* &amp; ada@here.example"


def rendered(params, data):
    return Value(params, Style(escape=BUILTINS["slack"].escape), ("with",)).render({"input": data})


def message(shown, unseen):
    texts = dict.fromkeys(["text", "pretext", "fallback", "title", "footer", "author_name"], shown)
    button = {"type": "button", "text": {"type": "plain_text", "text": shown}, "value": unseen, "url": unseen}
    blocks = [{"type": "section", "fields": [{"type": "mrkdwn", "text": shown}], "accessory": button}]
    fields = [{"title": shown, "value": shown, "short": True}]
    return {"blocks": blocks, "attachments": [texts | {"title_link": unseen, "fields": fields, "blocks": blocks}]}


def test_what_is_shown_is_escaped_and_links_and_values_are_not():
    assert rendered(message("<!here> {{ input }}", "{{ input }}"), LOUD) == message(f"<!here> {QUIET}", LOUD)


@pytest.mark.parametrize(("ending", "expected"), [("", QUIET), (" | safe", LOUD)])
def test_whole_parts_from_data_are_escaped_unless_they_are_safe(ending, expected):
    data, wanted = message(LOUD, LOUD), message(expected, LOUD)
    params = {name: f"{{{{ input.{name}{ending} }}}}" for name in ("blocks", "attachments")}
    assert rendered(params, data) == wanted
    params = {"attachments": [{"fields": f"{{{{ input.attachments[0].fields{ending} }}}}"}]}
    assert rendered(params, data) == {"attachments": [{"fields": wanted["attachments"][0]["fields"]}]}
    assert data == message(LOUD, LOUD)


def test_a_map_as_the_text_is_left_for_the_action_to_escape_once():
    assert rendered({"text": "{{ input }}"}, {"text": LOUD}) == {"text": {"text": LOUD}}
