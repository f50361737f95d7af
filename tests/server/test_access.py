import re

import pytest

from mendflow.engine import access
from mendflow.server.app import ROUTES
from mendflow.server.process import serving

PUBLIC = {
    ("GET", "/links/{project}/{token}"),
    ("POST", "/links/{project}/{token}"),
    ("GET", "/healthz"),
    ("GET", "/welcome"),
    ("GET", "/assets/{name}"),
    ("GET", "/{address:path}"),
    ("POST", "/api/v1/session"),
    ("POST", "/hooks/{project}/{path:path}"),
    ("POST", "/nexus/{project}/{operation}"),
    ("POST", "/nexus/{project}/{operation}/cancel"),
    ("POST", "/nexus/{project}/callbacks/{request}"),
}
# They change nothing but the caller's own session, or check the role further in.
VIEWERS_MAY_SEND = {("DELETE", "/api/v1/session"), ("POST", "/graphql")}
GUARDED = [route for route in ROUTES if route.role != "public"]


def filled(route):
    return re.sub(r"\{(\w+)[^}]*\}", lambda name: {"project": "shop", "workflow": "pay"}.get(name[1], "x"), route.path)


def cookie_of(answer):
    return {"cookie": answer.headers["set-cookie"].partition(";")[0]}


def test_only_the_listed_routes_are_public():
    assert {(route.method, route.path) for route in ROUTES if route.role == "public"} == PUBLIC


@pytest.mark.parametrize("token", [None, "wrong"])
async def test_every_other_route_needs_a_token(site, token):
    for route in GUARDED:
        answer = await site.ask(route.method, filled(route), token=token)
        assert answer.problem == (401, "UNAUTHENTICATED"), route.path
        assert answer.headers["www-authenticate"] == "Bearer"
    assert (await site.get("/api/v1/no-such-route", token=token)).status == 401


async def test_a_viewer_can_change_nothing(site):
    viewer = await site.token_of("viewer")
    for route in GUARDED:
        if route.method != "GET" and (route.method, route.path) not in VIEWERS_MAY_SEND:
            answer = await site.ask(route.method, filled(route), token=viewer)
            assert answer.problem == (403, "PERMISSION_DENIED"), route.path
    query = 'mutation { updateProjectErrorWorkflow(projectId: "shop", errorProjectWorkflowId: "alert") }'
    answer = await site.post("/graphql", token=viewer, json={"query": query})
    assert answer.json["errors"][0]["extensions"]["code"] == "PERMISSION_DENIED"
    assert "alert" not in (site.folder / "mendflow.yaml").read_text()
    assert (await site.get("/api/v1/runs", token=viewer)).json == {"items": [], "next": None}


@pytest.mark.parametrize(
    ("role", "statuses"),
    [("operator", [202, 403, 403]), ("editor", [202, 201, 403]), ("admin", [202, 201, 201])],
)
async def test_each_role_adds_to_the_one_before(site, role, statuses):
    token = await site.token_of(role)
    answers = [
        await site.post("/api/v1/projects/shop/workflows/echo/runs", token=token),
        await site.post("/api/v1/projects/shop/workflows", token=token, json={"id": "new", "text": "steps: [set: 1]"}),
        await site.post("/api/v1/tokens", token=token, json={"name": "more", "role": "viewer"}),
    ]
    assert [answer.status for answer in answers] == statuses


async def test_a_revoked_token_and_its_sessions_stop_at_once(site):
    token = await site.token_of("viewer")
    cookie = cookie_of(await site.post("/api/v1/session", token=None, json={"token": token}))
    assert (await site.get("/api/v1/me", token=token)).json == {"name": "a-viewer", "role": "viewer"}
    assert (await site.get("/api/v1/me", token=None, headers=cookie)).status == 200
    await site.client.revoke_token("a-viewer")
    assert (await site.get("/api/v1/me", token=token)).status == 401
    assert (await site.get("/api/v1/me", token=None, headers=cookie)).status == 401


async def test_neither_tokens_nor_cookies_are_stored(site):
    token = await site.token_of("admin")
    cookie = cookie_of(await site.post("/api/v1/session", json={"token": token}))["cookie"].partition("=")[2]
    stored = b"".join(path.read_bytes() for path in (site.folder / ".mendflow").glob("store.db*") if path.is_file())
    assert access.digest(token.encode()).encode() in stored
    assert not [secret for secret in (token, cookie, site.token) if secret.encode() in stored]


async def test_the_first_start_makes_the_admin_token_and_later_ones_keep_it(project, monkeypatch):
    monkeypatch.delenv("MENDFLOW_TOKEN")
    async with serving([project()], port=0) as server:
        token = server.new_token
        assert server.url.startswith("http://127.0.0.1:")
    async with serving([project()], port=0) as server:
        assert server.new_token is None
        assert (await server.access.of_token(token.encode())).role == "admin"
        assert await server.access.of_token(b"") is None


async def test_a_session_cookie_is_hidden_from_scripts_and_other_sites_until_sign_out(site):
    assert (await site.post("/api/v1/session", token=None, json={"token": "wrong"})).status == 401
    answer = await site.post("/api/v1/session", token=None, json={"token": site.token})
    assert {"HttpOnly", "SameSite=strict"} <= set(answer.headers["set-cookie"].split("; "))
    cookie, start = cookie_of(answer), "/api/v1/projects/shop/workflows/echo/runs"
    for origin in ({}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}, {"origin": "https://other.example"}):
        assert (await site.post(start, token=None, headers=cookie | origin)).problem == (403, "ORIGIN_NOT_ALLOWED")
    assert await site.client.runs() == []
    own = cookie | {"origin": site.url}
    assert (await site.post(start, token=None, headers=own)).status == 202
    assert (await site.ask("DELETE", "/api/v1/session", token=None, headers=own)).status == 204
    assert (await site.get("/api/v1/me", token=None, headers=cookie)).status == 401


async def test_a_session_ends_by_itself(site, monkeypatch):
    monkeypatch.setattr(access, "SESSION_SECONDS", 0)
    cookie = cookie_of(await site.post("/api/v1/session", json={"token": site.token}))
    assert (await site.get("/api/v1/me", token=None, headers=cookie)).status == 401


async def test_the_printed_link_signs_in_once_and_not_for_ever(site, monkeypatch):
    link = (await site.server.sign_in_link()).removeprefix(site.url)
    first, second = await site.get(link, token=None), await site.get(link, token=None)
    assert (first.status, first.headers["location"]) == (303, "/")
    assert (await site.get("/api/v1/me", token=None, headers=cookie_of(first))).json["role"] == "admin"
    monkeypatch.setattr(access, "LINK_SECONDS", 0)
    late = await site.get((await site.server.sign_in_link()).removeprefix(site.url), token=None)
    assert "set-cookie" not in second.headers
    assert "set-cookie" not in late.headers


async def test_it_answers_only_to_its_own_names(serve):
    site = await serve({"mendflow.yaml": "public_url: https://flows.example.com"}, allowed_hosts=["Inside"])
    for host in ("localhost:1", "[::1]:8420", "10.0.0.5", "flows.example.com", "inside:8420"):
        assert (await site.get("/api/v1/me", headers={"host": host})).status == 200, host
    for host in ("rebound.example", "localhost.example", "127.0.0.1.example:80", "[", ":80"):
        assert (await site.get("/api/v1/me", headers={"host": host})).problem == (403, "HOST_NOT_ALLOWED"), host
    assert (await site.get("/api/v1/me", headers={"origin": "https://flows.example.com"})).status == 200
    assert (await site.get("/api/v1/me", headers={"origin": "http://flows.example.com"})).status == 403


@pytest.mark.parametrize("path", ["/healthz", "/api/v1/runs/none", "/metrics"])
async def test_replies_cannot_be_framed_sniffed_or_cached(site, path):
    headers = (await site.get(path)).headers
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


async def test_what_people_do_is_audited_under_their_tokens_name(site):
    token = await site.token_of("editor")
    incident = (await site.client.run("pay", {"amount": -1})).incidents[0].id
    await site.post(f"/api/v1/incidents/{incident}/dismiss", token=token)
    await site.post("/api/v1/projects/shop/workflows", token=token, json={"id": "new", "text": "steps: [set: 1]"})
    assert [(entry.actor, entry.action, entry.subject) for entry in await site.client.audit()] == [
        ("a-editor", "edit", "workflows/new.yaml"),
        ("a-editor", "dismiss", incident),
        ("admin", "create_token", "a-editor"),
    ]
