"""The printed link never lends a person's name, and a link or a session that has lapsed says why."""

from mendflow.engine import access
from mendflow.server.process import serving


async def test_after_admin_is_revoked_there_is_no_link_in_a_colleagues_name(project, monkeypatch):
    monkeypatch.delenv("MENDFLOW_TOKEN")
    async with serving([project()], port=0) as server:
        tokens = server.access.tokens("test")
        await tokens.create_token("ada", "admin")
        assert (await server.access.of_link(await server.access.link_code())).name == "admin"
        printed = await server.access.link_code()
        await tokens.revoke_token("admin")
        assert await server.access.of_link(printed) == "revoked"
    async with serving([project()], port=0) as server:
        assert (server.new_token, await server.sign_in_link()) == (None, "")
        await server.access.tokens("test").create_token("admin", "viewer")
        assert await server.sign_in_link() == ""
        await server.access.tokens("test").revoke_token("ada")
    async with serving([project()], port=0) as server:  # with no admin left, it makes one
        made = await server.access.of_token(server.new_token.encode())
        assert await server.access.of_link(await server.access.link_code()) == made


async def test_a_link_that_does_not_work_says_why(site, monkeypatch):
    async def follow(link):
        return (await site.get(link.removeprefix(site.url), token=None)).headers["location"]

    link = await site.server.sign_in_link()
    assert (await site.ask("HEAD", link.removeprefix(site.url), token=None)).status == 303
    assert [await follow(each) for each in (link[:-1], link, link)] == ["/?link=unknown", "/", "/?link=used"]
    monkeypatch.setattr(access, "LINK_SECONDS", 0)
    late, _ = await site.server.sign_in_link(), await site.server.sign_in_link()
    assert await follow(late) == "/?link=expired"


async def test_a_session_that_has_ended_says_why(serve, monkeypatch):
    async def sign_in(token):
        answer = await site.post("/api/v1/session", token=None, json={"token": token})
        return answer.headers["set-cookie"].partition(";")[0].partition("=")[2]

    site = await serve()
    revoked, replaced = await sign_in(await site.token_of("viewer")), await sign_in(site.token)
    monkeypatch.setattr(access, "SESSION_SECONDS", 0)
    expired, _ = await sign_in(site.token), await sign_in(site.token)
    await site.client.revoke_token("a-viewer")
    await site.stop()
    monkeypatch.setenv("MENDFLOW_TOKEN", "another-admin-token")
    site = await serve()
    for cookie, why in {revoked: "revoked", replaced: "has changed", expired: "14 days", "x": "not know"}.items():
        headers = {"cookie": f"mendflow_session_{site.url.rpartition(':')[2]}={cookie}"}
        answer = await site.get("/api/v1/me", token=None, headers=headers)
        assert answer.problem == (401, "SESSION_ENDED")
        assert why in answer.json["detail"]
    assert (await site.get("/api/v1/me", token=None)).problem == (401, "UNAUTHENTICATED")
