"""A journal sorted by the step that each record is about."""

import re
from collections import defaultdict
from typing import Any

from mendflow.definition.layout import ASIDE, loops_on, ways
from mendflow.definition.tree import Effect, WaitFor
from mendflow.engine.redrive.history import Past, indexes, scope_text
from mendflow.journal.records import HANDLED, Address, Entries, Taken

Slots = dict[str, Any]  # one step's records, by what follows the colon in their keys

WORKFLOW = Address("", "")

_ASIDE = re.compile(r"!\w+")
_HANDLER = re.compile(r"!error\d+(?=/)")


def failures(past: Past) -> list[Address]:
    """Where the run failed: each `finalize` on the way in, then the step."""
    found = [origin] if (origin := past.park.address if past.park else past.outcome.origin) else []
    while found and found[-1].key.endswith("!finalize"):
        found.append(past.at(found[-1], "halt").origin)
    return found


def failed_step(past: Past) -> Address | None:
    return next(reversed(failures(past)), None)


def is_finished(slots: Slots) -> bool:
    return "end" in slots and slots["end"].status == "completed"


def was_undone(slots: Slots) -> bool:
    return "owed" in slots and slots["owed"].state == "undone" and is_finished(slots)


def _broken_off_handlers(past: Past) -> set[Address]:
    """The handlers' routes that a failed action or a terminate ended, for failures that the redrive tries again."""
    found, known = set(), ways(past.workflow)
    for address in past.entries:
        for mark in _HANDLER.finditer(address.key):
            route, failed = (
                Address(address.scope, address.key[: mark.end()]),
                Address(address.scope, address.key[: mark.start()]),
            )
            if past.at(failed, "end") is None:
                continue  # the record lies in a loop of the route
            halt, decision = past.at(route, "halt"), past.at(failed, "decision")
            is_parked = past.park.address == failed if past.park else past.at(failed, "parked") is not None
            if decision is not None and decision.directive in HANDLED and not is_parked:
                continue
            way = known.get(halt.origin.step) if halt and halt.error and halt.origin else None
            if decision is None or (way and isinstance(way[-1][0], Effect)):
                found.add(route)
    return found


class Occurrences:
    """The steps of an aside share the fate of the step that it ran for.

    Three kinds of aside go on instead, and their steps count like any other: the `finalize` that the run failed in,
    a handler that was broken off, and the steps for a message that was not rejected.
    """

    def __init__(self, past: Past) -> None:
        self._ways = ways(past.workflow)
        self._going_on = {*failures(past)[:-1], *_broken_off_handlers(past)} | {
            Address(address.scope, f"{address.key.removesuffix(':taken')}!message{record.id}")
            for address, record in past.entries.items()
            if isinstance(record, Taken) and address.key.endswith(":taken")
        }
        self.steps: dict[Address, Slots] = defaultdict(dict)
        self.asides: dict[Address, Entries] = defaultdict(dict)
        for address, record in sorted(past.entries.items(), key=lambda pair: pair[1].seq):
            key, _, slot = address.key.partition(":")
            if address.scope.endswith("[]"):
                continue  # a loop's outputs are gathered again
            if owner := self.owner(address):
                self.asides[owner][address] = record
            elif "!" not in key.rpartition("/")[2]:  # not about the failure of an aside that goes on
                self.steps[Address(address.scope, key)][slot] = record

    def owner(self, address: Address) -> Address | None:
        """The step whose aside this lies in."""
        for mark in _ASIDE.finditer(address.key):
            key = address.key[: mark.start()]
            loops = loops_on(self._ways.get(Address("", key).step, ()))
            scope = scope_text(indexes(address.scope)[: len(loops)])
            if Address(scope, address.key[: mark.end()]) not in self._going_on:
                return Address(scope, key)
            if not address.key.startswith("/", mark.end()):
                break
        return None

    def around(self, address: Address) -> list[Address]:
        """The occurrences of the steps that hold this one."""
        way, at, prefixes = self._ways[address.step], indexes(address.scope), address.key.split("/")
        found, asides = [], 0
        for depth, (step, body) in enumerate(way[:-1]):
            found.append(Address(scope_text(at[: len(loops_on(way[:depth]))]), "/".join([*prefixes[:asides], step.id])))
            asides += body == ASIDE or isinstance(step, WaitFor)
        return found
