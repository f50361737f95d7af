"""What stands under a run's tree: its output, or what broke and the commands that recover it."""

import shlex
from collections.abc import Callable, Iterator

from mendflow.api.views import Error, Incident, Run
from mendflow.cli.display.lines import Line, indented, line, table
from mendflow.cli.display.text import between, brief, cause, count, one_line
from mendflow.cli.display.tree import Relatives, settled

Spell = Callable[[str], str]  # makes a whole command of its words

_MOST_LISTED = 5
_MOST_LINES = 30


def outcome(run: Run, relatives: Relatives, spell: Spell) -> Iterator[Line]:
    if run.errors:
        yield from (line(), line(f"Went on after {count(len(run.errors), 'error')}", "bold"))
        shown = run.errors if relatives.in_full else run.errors[:_MOST_LISTED]
        yield from table([f"  {each.path or 'workflow'}", settled(str(each.directive)), cause(each)] for each in shown)
        if len(shown) < len(run.errors):
            yield line(f"  `{spell(f'show {run.id} --full')}` has the other {len(run.errors) - len(shown):,}.", "dim")
    if run.unread_messages and run.unread_count:
        verb = "took" if run.ended_at else "has taken"
        yield from (line(), line(f"{count(run.unread_count, 'message')} that no step {verb}", "bold yellow"))
        yield from table([f"  {one_line(each.name)}", brief(each.body, 200)] for each in run.unread_messages)
    if relatives.in_full:
        yield from (line(), [("Input  ", "bold"), (brief(run.input, 10_000), "")])
    if run.output is not None:
        yield from (line(), [("Output  ", "bold"), (brief(run.output, 10_000 if relatives.in_full else 400), "")])
    if run.error is not None and run.status == "failed":
        yield line()
        yield from failure(run.error)
    yield from _incidents(run, relatives, spell)
    for handler in run.handlers or ():
        if handler.error is not None and handler.status == "failed":
            yield from (line(), line(f"The error workflow {handler.workflow} failed too", "bold red"))
            yield from _causes(handler.error)
        yield from _incidents(handler, relatives, spell)
    if run.redrives:
        yield from (line(), line(f"Redriven as run {run.redrives[-1]}", "dim"))
    if run.parent is not None and run.status == "failed" and not run.incidents:
        yield from (line(), line(f"Its parent answers for this failure: {spell(f'show {run.parent}')}"))


def failure(error: Error) -> Iterator[Line]:
    tries = f", after {error.attempts} attempts" if error.attempts > 1 else ""
    yield line(f"Failed at {error.path}{tries}" if error.path else "Failed", "bold red")
    yield from _causes(error)


def _causes(error: Error) -> Iterator[Line]:
    chain = [error]
    while chain[-1].cause is not None:
        chain.append(chain[-1].cause)
    for link in chain:
        place = f" at {link.path}" if link.path not in (None, error.path) else ""
        text = f"{'' if link is error else 'caused by '}{link.type}{place}: {link.message[:4000]}"
        first, *rest = text.rstrip().split("\n")
        yield line(f"  {first}")
        yield from (line(f"    {each}") for each in rest[:_MOST_LINES])
        if isinstance(link.details, dict) and {"status", "headers", "body"} <= link.details.keys():
            yield line(f"    reply: {brief(link.details['body'], 400)}", "dim")
        elif link.details is not None and link.type not in ("CommandError", "ChildWorkflowError"):
            yield line(f"    details: {brief(link.details, 400)}", "dim")
    for stack in dict.fromkeys(link.stack for link in reversed(chain) if link.stack):
        lines = indented(stack, "dim")
        if len(lines) > 2 * _MOST_LINES:
            lines[_MOST_LINES:-_MOST_LINES] = [line("    …", "dim")]
        yield from (line(), *([(text[:500], style)] for ((text, style),) in lines))


def _incidents(run: Run, relatives: Relatives, spell: Spell) -> Iterator[Line]:
    pending = [each for each in run.incidents if each.state in ("open", "retrying")]
    places = relatives.outlines[run.version]
    doubted = {doubt.path for each in pending for doubt in each.doubts}
    done = [step for step in run.steps or () if step.status == "completed" or step.path in doubted or step.child]
    owes = any(step.child or (step.id in places and places[step.id].has_undo) for step in done)
    if len(pending) > 2:
        yield from (line(), line(f"{count(len(pending), 'incident')} are open", "bold"))
        yield from _commands(
            (spell("incidents --groups"), "count them by cause"),
            *((spell(f"redrive --group {group}"), "once it is fixed") for group in _first_groups(pending)),
        )
        return
    for incident in pending:
        yield line()
        yield from recovery(incident, spell, owes_undo=owes)
    for incident in run.incidents[:_MOST_LISTED] if not pending else ():
        yield from (line(), line(f"Incident {incident.id} is {incident.state}.", "dim"))


def _first_groups(incidents: list[Incident]) -> list[str]:
    return list(dict.fromkeys(each.group for each in incidents))[:_MOST_LISTED]


def recovery(incident: Incident, spell: Spell, *, owes_undo: bool) -> Iterator[Line]:
    id = incident.id
    if incident.kind == "stuck":
        yield from (line(f"Stuck: incident {id} is open", "bold red"), *_causes(incident.error))
        redrive = (spell(f"redrive {id}"), "or go on with the workflow's file as it is now")
        # The message of any other names its own remedy.
        if incident.run is not None and incident.step is None and incident.error.type != "StrandedError":
            yield from _commands((spell("drain"), "go on, once that is mended"), redrive)
        return
    if incident.busy_with is not None:
        yield line(f"Incident {id} is being worked on by run {incident.busy_with}.")
        return
    if incident.in_doubt:
        yield line(f"In doubt: {', '.join(incident.in_doubt[:20])}", "bold yellow")
        yield line("  It may have taken effect, so nothing more is run or undone. Find out, then choose.")
        keyed = [each for each in incident.doubts if each.answer is None and each.idempotency_key][:20]
        yield from (*table([f"  {each.path}", f"idempotency key {each.idempotency_key}"] for each in keyed), line())
    parked = f" for the work parked at {incident.path}" if incident.kind == "incomplete" else ""
    yield line(f"Incident {id} is open{parked}", "bold")
    if incident.retry_at is not None:
        yield line(f"  A server, or `{spell('drain')}`, redrives it in {between(None, incident.retry_at)}.")
    if incident.kind == "failed" and incident.run is None:
        choices = []
    elif len(incident.in_doubt) > 1:
        settle = f"settle {id} {shlex.quote(incident.in_doubt[0])} --assume"
        choices = [
            (f"{settle} applied --output '{{}}'", "it happened, with this output"),
            (f"{settle} not-applied", "it did not"),
        ]
        if incident.undo_failed:
            choices.append((f"rollback {id}", "finish the rollback, once each is settled"))
        else:
            choices.append((f"redrive {id}", "go on, once each is settled"))
            choices += [(f"rollback {id}", "or undo what has happened")] if owes_undo else []
    elif incident.undo_failed:
        choices = [(f"rollback {id}", "finish the rollback" if incident.doubts else "try the failed undo again")]
        if incident.in_doubt:
            choices = [
                (f"rollback {id} --assume not-applied", "it did not happen: try the failed undo again"),
                (f"rollback {id} --assume applied", "it happened: finish the rollback"),
            ]
    elif incident.in_doubt:
        choices = [
            (f"redrive {id} --assume not-applied", "it did not happen: run it again"),
            (f"redrive {id} --output '{{}}'", "it happened: go on with this output"),
        ]
        if owes_undo:
            choices.append((f"rollback {id} --assume applied", "it happened: undo it too"))
            choices.append((f"rollback {id} --assume not-applied", "it did not: undo the rest"))
    else:
        choices = [(f"redrive {id} --dry-run", "preview"), (f"redrive {id}", "go on, once it is fixed")]
        choices += [(f"rollback {id}", "undo what was done")] if owes_undo else []
    yield from _commands(*((spell(words), does) for words, does in [*choices, (f"dismiss {id}", "give it up")]))


def _commands(*choices: tuple[str, str]) -> list[Line]:
    """Each line can be pasted into a shell whole."""
    return table([line(f"  {command}", "cyan"), line(f"# {does}", "dim")] for command, does in choices)
