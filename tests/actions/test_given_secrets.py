"""A secret that a function takes out of its `SecretStr` stays hidden in what the function logs and raises."""

import pytest

from mendflow.base.values import encode

SOURCE = """
    import dataclasses
    import logging

    import mendflow
    from pydantic import BaseModel, SecretBytes, SecretStr

    class Login(BaseModel):
        password: SecretStr

    @dataclasses.dataclass
    class Keys:
        each: list[SecretBytes]

    def spill(text):
        logging.warning("trying %s", text)
        try:
            raise ValueError(f"refused {text}")
        except ValueError as error:
            raise mendflow.StepError(f"bad login {text}", details={"sent": text, "tries": 2}) from error

    def plain(given: SecretStr):
        spill(given.get_secret_value())

    async def model(given: Login):
        spill(given.password.get_secret_value())

    def keys(given: Keys):
        spill(str(given.each[0].get_secret_value()))
"""
MARKED = {"$secret": "canary-word"}


@pytest.mark.parametrize(
    ("function", "given", "isolate"),
    [
        ("plain", MARKED, False),
        ("plain", MARKED, True),
        ("plain", "canary-word", False),
        ("model", {"password": MARKED}, False),
        ("model", {"password": "canary-word"}, False),
        ("keys", {"each": [{"$secret": "/2NhbmFyeS13b3Jk", "encoding": "base64"}]}, False),
    ],
)
async def test_it_is_masked_in_the_error_and_the_log(project, function, given, isolate):
    project.write("own.py", SOURCE)
    failure = await project.failure(f"own:{function}", {"given": given}, isolate=isolate)
    assert failure.message.startswith("bad login") and failure.details["tries"] == 2
    assert "***" in project.context.logs[0]["message"]
    assert b"canary" not in encode([failure, project.context.logs])
