from mendflow.cli.session import Session, command


@command
async def restored(session: Session) -> None:
    """Say that the store has gone back in time, so that its open work is held.

    It is needed after a restore that cannot be noticed: of a disk's snapshot, of a plain copy of the file, or of
    PostgreSQL to a point in time. Run it before you start Mendflow. It covers every project in the store.
    """
    from mendflow.engine.offline import declare_restore

    session.require_own_store()
    session.require_project()
    await declare_restore(session.project.resolve(), session.user)
    async with session.engine() as engine:
        stuck = await engine.incidents(kind="stuck")
    incident = next((each for each in stuck if each.error.type == "RestoredError"), None)
    said = f"Incident {incident.id}: {incident.error.message}." if incident else "There is no open work to hold."
    session.say({"incident": incident}, said)
