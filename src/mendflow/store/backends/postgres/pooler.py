"""Refuses a pooler in transaction mode. A process shows that it is alive by a lock, which needs a session."""

import psycopg

from mendflow.base.errors import Refused
from mendflow.store.backends.postgres.connection import ServerUrl

_LOOKS = 4


def refuse_transaction_mode(server: ServerUrl) -> None:
    """Raises if the connection goes through a pooler in transaction mode.

    It changes no setting in the sessions that it tries, as such a pooler would hand them on to other programs.
    """

    def backend(session: psycopg.Connection[tuple[int]]) -> int:
        return session.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0]

    try:
        with server.connect("mendflow probe") as one:
            if (first := backend(one)) == one.info.backend_pid:  # a pooler makes that number up
                return
            # Such a pooler gives out the session that was used last, or else a different one each time.
            with server.connect("mendflow probe") as other:
                if all(backend(one) == backend(one) == first != backend(other) for _ in range(_LOOKS)):
                    return
    except psycopg.Error as error:
        raise server.outage(error) from None
    raise Refused(
        f"{server.name} is a pooler in transaction mode, such as PgBouncer with `pool_mode = transaction`. Mendflow"
        " needs sessions of its own: give it the database's direct address, or a pooler in session mode",
        code="FAILED_PRECONDITION",
    )
