import aiohttp
import pytest

from sandbox import ClientRefusal
from tests.unit.sandbox.clients import Api


class Flow:
    def __init__(self, feishu, http):
        self.feishu, self.http = feishu, http
        self.client = {"client_id": feishu.app_id, "client_secret": feishu.app_secret}

    async def begin(self, scope="task:task:read offline_access"):
        url = f"{self.feishu.url}/oauth/v1/device_authorization"
        headers = {"Authorization": aiohttp.encode_basic_auth(*self.client.values())}
        form = {"client_id": self.feishu.app_id, "scope": scope}
        async with self.http.post(url, data=form, headers=headers) as reply:
            self.begun = await reply.json()
        return self.begun

    async def poll(self):
        grant = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code"}
        form = self.client | grant | {"device_code": self.begun["device_code"]}
        return (await Api(self.feishu, self.http)("POST authen/v2/oauth/token", form=form)).json

    async def refresh(self, tokens):
        body = self.client | {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return (await Api(self.feishu, self.http)("POST authen/v2/oauth/token", body)).json

    async def complete(self, *scope, **approval):
        await self.begin(*scope)
        self.feishu.authorisation.approve(**approval)
        return await self.poll()


@pytest.fixture
def flow(feishu, http):
    return Flow(feishu, http)


async def test_a_code_yields_the_tokens_of_whoever_approved_once(feishu, flow, api, clock):
    link = (await flow.begin())["verification_uri_complete"]
    assert (await flow.poll())["error"] == "authorization_pending"
    assert (await flow.poll())["error"] == "slow_down"
    feishu.authorisation.approve(link, by=feishu.person("Lin"))
    await clock.advance(seconds=10)
    api.token = (await flow.poll())["access_token"]
    assert (await api("GET authen/v1/user_info")).data["open_id"] == "ou_lin"
    assert (await api("GET bot/v3/info")).code == 99991668
    assert (await flow.poll())["error"] == "invalid_grant"
    with pytest.raises(ClientRefusal):
        feishu.authorisation.approve(link)


async def test_a_flow_can_be_denied_expire_or_ask_too_much(feishu, flow, clock):
    await flow.begin()
    feishu.authorisation.deny()
    assert (await flow.poll())["error"] == "access_denied"
    await clock.advance(seconds=(await flow.begin())["expires_in"])
    assert (await flow.poll())["error"] == "expired_token"
    feishu.authorisation.grants.enabled = {"offline_access"}
    assert (await flow.begin())["error"] == "invalid_scope"


async def test_a_refresh_token_needs_offline_access_and_works_once(feishu, flow, clock):
    assert "refresh_token" not in await flow.complete("task:task:read")
    first = await flow.complete("offline_access")
    assert first["scope"] == "offline_access task:task:read"
    second = await flow.refresh(first)
    assert (await flow.refresh(first))["code"] == 20073
    await clock.advance(seconds=second["refresh_token_expires_in"])
    assert (await flow.refresh(second))["code"] == 20037
    third = await flow.complete()
    feishu.authorisation.revoke()
    assert (await flow.refresh(third))["code"] == 20064


@pytest.mark.parametrize(("answer", "outcome"), [("approve", None), ("deny", "access_denied")])
async def test_the_link_opens_a_page_that_is_answered_once(flow, http, answer, outcome):
    link = (await flow.begin("task:task:read <b>"))["verification_uri_complete"]
    async with http.get(link) as page:
        assert "<li>&lt;b&gt;</li><li>task:task:read</li>" in await page.text()
    for status in (200, 404):
        async with http.post(link, data={"answer": answer, "person": "ou_mei"}) as page:
            assert page.status == status
    assert (await flow.poll()).get("error") == outcome
