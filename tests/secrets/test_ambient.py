"""Credentials in the engine's own environment do not reach alerts through a program that prints them."""

import pytest

import mendflow
from mendflow.base.values import encode
from mendflow.secrets import Vault

ENVIRONMENT = {
    "PGPASSWORD": "canary",
    "MENDFLOW_STORE": "postgresql://ada@db/shop?password=canary%2Dstore",
    "MENDFLOW_KEY": "canary-key",
    "TEMPORAL_API_KEY": "canary-temporal",
    "OTEL_EXPORTER_OTLP_HEADERS": "x-team=canary-otel,x-set=1",
    "AWS_SECRET_ACCESS_KEY": "canary-aws",
    "DATABASE_URL": "mysql://ada:canary-url@db/shop",
}
ALERT = "{triggers: [{error: {watch: all}}], steps: [{set: '{{ input }}'}]}"
PRINT = "env; echo $TEMPORAL_API_KEY $MENDFLOW_STORE"


@pytest.mark.parametrize(
    "steps",
    [
        [{"action": "shell", "with": {"command": ["sh", "-c", f"({PRINT} $PGPASSWORD) >&2; exit 1"]}}],
        [{"action": "shell", "with": {"command": ["sh", "-c", PRINT]}}, {"fail": "It is the last data"}],
    ],
)
async def test_a_program_that_prints_its_environment_gives_nothing_away(tmp_path, monkeypatch, steps):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/main.json").write_bytes(encode({"steps": steps}))
    (tmp_path / "workflows/alert.yaml").write_text(ALERT)
    (tmp_path / "mendflow.yaml").write_text("name: shop")
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    async with mendflow.Engine(tmp_path, store=tmp_path / "store.db") as engine:
        run = await engine.run("main")
        await engine.idle()
    told = encode(run.handlers[0].input)
    assert b"TEMPORAL_API_KEY=***" in told and b"canary" not in told + encode(run)
    assert not any(b"canary" in file.read_bytes() for file in tmp_path.glob("store.db*") if file.is_file())


def test_a_password_that_is_a_word_hides_no_ordinary_text_and_names_no_trusted_origin():
    vault = Vault(None, {"PGPASSWORD": "postgres", "MENDFLOW_TOKEN": "test", "A_TOKEN": "http://10.0.0.1/x"})
    assert vault.mask_text("a test of postgres with PGPASSWORD=postgres") == "a test of postgres with ***"
    assert not vault.current()
