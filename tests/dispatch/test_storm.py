from support import postgres, temporal
from support.storm import Storm


async def test_a_storm_loses_and_repeats_nothing_through_every_fault(tmp_path, request, temporal_server, monkeypatch):
    """It restarts its servers, so it has its own."""
    monkeypatch.setenv("MENDFLOW_KEY", postgres.KEY)
    database = postgres.Server(request.getfixturevalue("postgres_server")._programs)
    request.addfinalizer(database.remove)
    service = temporal.Server(temporal.program())
    request.addfinalizer(service.remove)
    wrong, seen = await Storm(tmp_path, 140, database, service).blow()
    assert wrong == dict.fromkeys(wrong, 0)
    assert seen["recovered"] > 0 and seen["handlers"] >= 35 and seen["slots"] > 5
