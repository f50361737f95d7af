import pytest

from mendflow import Refused

PUT = """
steps:
  - for_each: "{{ input.rows }}"
    steps: [{action: datastore, with: {action: upsert, table: people, key: "{{ item[0] }}", data: "{{ item[1] }}"}}]
"""
PEOPLE = {
    "a%": {"plan": "free", "seats": 42, "home": {"city": "Köln"}},
    "a1": {"plan": "free plus", "seats": "42", "paid": True},
    "a2": {"plan": "free", "seats": 42.0, "paid": 1, "a.b": "x=y"},
    "b1": {"plan": "pro", "note": "free", "pass": "hunter2-hunter2"},
}


async def test_records_are_found_by_key_or_field_but_never_by_what_is_hidden(shop, monkeypatch):
    async def keys(after=None, limit=100, **look):
        return [each.key for each in await engine.operations.records("people", after, limit, **look)]

    monkeypatch.setenv("MENDFLOW_KEY", "A" * 43 + "=")
    shop.write(main=PUT, hidden=f"confidential: true\n{PUT}")
    async with shop.engine() as engine:
        await engine.operations.set_secret("pass", "hunter2-hunter2")
        await engine.run("main", {"rows": list(PEOPLE.items())})
        await engine.run("hidden", {"rows": [["a0", {"plan": "free"}]]})
        assert await keys() == ["a%", "a0", "a1", "a2", "b1"]
        assert [await keys(key=key) for key in ("a1", "a%", "b", "c")] == [["a1"], ["a%"], ["b1"], []]
        assert await keys("a0", 1, key="a") == ["a1"]
        for field, expected in {
            "plan=free": ["a%", "a2"],
            " seats = 42 ": ["a%", "a1", "a2"],
            "paid=true": ["a1"],
            "home.city=Köln": ["a%"],
            "a.b=x=y": ["a2"],
            "pass=hunter2-hunter2": [],
            "missing=null": [],
        }.items():
            assert await keys(field=field) == expected, field
        assert await keys("a%", 1, field="plan=free") == ["a2"]
        with pytest.raises(Refused, match="write both"):
            await keys(field="free")
