"""Requests made from the OpenAPI description. For a longer run, set FUZZ_EXAMPLES."""

import asyncio
import os
import sys

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "2")
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"


async def test_no_request_gives_a_500_or_a_reply_that_is_not_as_described(site, tmp_path):
    run = await site.client.run("pay", {"amount": -1})
    # Real names, so that the requests get past the look-ups.
    (tmp_path / "schemathesis.toml").write_text(f"""
        [parameters]
        "path.project" = "shop"
        "path.workflow" = "pay"
        [[operations]]
        include-tag = "runs"
        parameters = {{ "path.id" = "{run.id}", "query.wait" = "0" }}
        [[operations]]
        include-tag = "incidents"
        parameters = {{ "path.id" = "{run.incidents[0].id}", "query.wait" = "0" }}
        [[operations]]  # the other requests need the workflow
        include-operation-id = ["rename_workflow", "delete_workflow"]
        parameters = {{ "query.dry_run" = "true" }}
    """)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"),
        *(f"{site.url}/openapi.json", "--header", f"Authorization: Bearer {site.token}"),
        *("--checks", CHECKS, "--max-examples", EXAMPLES, "--seed", "1", "--mode", "all"),
        *("--phases", "fuzzing" if EXAMPLES == "2" else "coverage,fuzzing", "--suppress-health-check", "all"),
        *("--exclude-operation-id", "stream_events", "--generation-database", "none"),
        cwd=tmp_path,
        stdout=-1,
        stderr=-2,
    )
    report, _ = await process.communicate()
    assert process.returncode == 0, report.decode()
