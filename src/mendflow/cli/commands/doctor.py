from collections.abc import Iterator

from mendflow.api.views import Diagnosis
from mendflow.base.errors import Refused, Unavailable
from mendflow.cli.display.lines import Line, indented, marked
from mendflow.cli.session import FAILED, Session, command

_LOOKS = {"ok": "completed", "warning": "warning", "error": "failed"}


@command
async def doctor(session: Session) -> int:
    """Check the settings, the store and the services in use.

    Says what to do about each finding, and exits with 1 if any is an error.
    """

    try:
        async with session.engine() as engine:
            found = await engine.operations.doctor()
    except (Unavailable, Refused) as error:
        remedy = "Do as it says, or check what --project, MENDFLOW_STORE, MENDFLOW_TEMPORAL and MENDFLOW_URL name"
        found = [Diagnosis("settings", "error", str(error), remedy)]
    session.show(found, _lines(found))
    return FAILED if any(each.level == "error" for each in found) else 0


def _lines(found: list[Diagnosis]) -> Iterator[Line]:
    for each in found:
        yield [*marked(_LOOKS[each.level], each.check), (f"  {each.message}", "")]
        yield from indented(each.remedy, "dim") if each.remedy else ()
