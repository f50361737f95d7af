"""What a redrive's `--input` reaches, and what its preview says of an edit that reaches nothing."""

import pytest
from support.lab import do

from mendflow import Refused

SEND = "{action: x:send, with: {to: '{{ item }}'}%s}"
PICKY = {"send": lambda call: do("Boom" if "0" in call.args["to"] else None)}
LISTS = [
    "{for_each: '{{ input.to }}', steps: [%s]}",
    "{id: to, set: '{{ input.to }}'}, {for_each: '{{ to }}', steps: [%s]}",
    "{id: to, if: true, then: [{set: '{{ input.to }}'}]}, {for_each: '{{ to }}', steps: [%s]}",
]


@pytest.mark.parametrize("loop", LISTS)
@pytest.mark.parametrize("handler", ["", ", on_error: break"])
def test_an_unfinished_item_gets_its_new_value(make, loop, handler):
    lab = make(f"[{loop % (SEND % handler)}]", PICKY)
    lab.run(input={"to": ["ann", "b0b"]})
    for wrong, why in ((["bob"], "begun with 2 items"), (["amy", "bob"], "item 0 of for_each_1, which is finished")):
        with pytest.raises(Refused, match=why):
            lab.redrive(input={"to": wrong})
    assert lab.preview(input={"to": ["ann", "bob"]}).notes == []
    assert lab.redrive(input={"to": ["ann", "bob"]}).status == "completed"
    assert (lab.calls, lab.args("send[1]")) == (["send[1]"], {"to": "bob"})


@pytest.mark.parametrize("name", ["main", "child"])
def test_it_reaches_inner_loops_and_children(make, name):
    loops = f"[{{for_each: '{{{{ input.teams }}}}', steps: [{{for_each: '{{{{ item }}}}', steps: [{SEND % ''}]}}]}}]"
    lab = make(script=PICKY, **{"main": "[{call: child, with: '{{ input }}'}]", name: loops})
    lab.run(input={"teams": [["ann"], ["cy", "b0b"]]})
    assert lab.redrive(input={"teams": [["ann"], ["cy", "bob"]]}).status == "completed"
    assert (lab.calls, lab.args("send[1][1]")) == (["send[1][1]"], {"to": "bob"})


def test_from_runs_the_loop_anew_with_any_list(make):
    lab = make(f"[{LISTS[0] % (SEND % '')}]", PICKY)
    lab.run(input={"to": ["ann", "b0b"]})
    assert (lab.redrive(input={"to": ["bob"]}, start_from="for_each_1").status, lab.calls) == ("completed", ["send[0]"])


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"input": {"sku": 2}}, "--input changes `sku`, which nothing that will run reads"),
        ({"input": {"rush": False}}, "--input changes `rush`, which nothing that will run reads"),
        ({"input": {"totl": 2}}, "--input changes `totl`, which nothing that will run reads"),
        ({"input": {"total": 1}}, "--input changes nothing: the input has these values already"),
        ({"patch": {"sum": 1}}, "--with changes nothing: pay had these parameters already"),
        ({"input": {"total": 2}}, None),
        ({"input": {"to": 2}}, None),
        ({"patch": {"sum": 2}}, None),
    ],
)
def test_a_preview_says_when_an_edit_changes_nothing(make, options, note):
    lab = make(
        """
      - {action: x:hold, with: {sku: "{{ input.sku }}"}}
      - {id: sum, set: "{{ input['total'] }}"}
      - {if: input.rush, then: [{action: x:pay, with: {sum: "{{ sum }}"}}]}
      - {action: x:ship, with: {to: "{{ input.to }}"}}""",
        {"pay": "Boom"},
    )
    lab.run(input={"sku": 1, "total": 1, "to": 1, "rush": True})
    assert lab.preview(**options).notes == ([note] if note else [])
