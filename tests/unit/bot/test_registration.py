"""The sandbox's registration is as strict as the platform is known to be."""

import base64
import gzip

import aiohttp
import pytest

from sandbox import ClientRefusal, Feishu

BEGIN = {"action": "begin", "archetype": "PersonalAgent", "auth_method": "client_secret"}


@pytest.fixture
async def feishu(clock):
    async with Feishu(clock=clock) as feishu:
        yield feishu


async def post(feishu, **body):
    async with aiohttp.request("POST", f"{feishu.url}/oauth/v1/app/registration", **body) as response:
        answer = await response.json()
    assert response.status == (400 if "error" in answer else 200)
    return answer


@pytest.mark.parametrize("body", [{"json": BEGIN}, {"data": {"action": "begin"}}, {"data": {"action": "x"}}])
async def test_a_malformed_request(feishu, body):
    assert (await post(feishu, **body))["error"] == "invalid_request"


async def test_polls_keep_their_distance_and_credentials_come_once(feishu, clock, mei):
    begun = await post(feishu, data=BEGIN)
    poll = {"action": "poll", "device_code": begun["device_code"]}
    assert await post(feishu, data=poll) == {"error": "authorization_pending"}
    feishu.registration.approve(begun["verification_uri_complete"], mei)
    assert await post(feishu, data=poll) == {"error": "slow_down"}
    await clock.advance(seconds=begun["interval"])
    answer = await post(feishu, data=poll)
    assert answer["client_secret"] == feishu.app_secret
    assert "open_id" not in answer["user_info"], "it was not asked for"
    assert await post(feishu, data=poll) == {"error": "invalid_grant"}
    assert "im:chat:create" in feishu.scopes, "from the base template"
    assert "im:message.group_msg" not in feishu.scopes


@pytest.mark.parametrize(
    "addons", [b"{}", gzip.compress(b'{"events": {"tenant": ["im.message.receive_v1"]}}', mtime=0)]
)
async def test_malformed_addons_cannot_be_scanned(feishu, mei, addons):
    link = (await post(feishu, data=BEGIN))["verification_uri_complete"]
    with pytest.raises(ClientRefusal, match="addons"):
        feishu.registration.approve(
            f"{link}&addons={base64.urlsafe_b64encode(addons).decode().rstrip('=')}", mei
        )


async def test_an_expired_link_cannot_be_scanned(feishu, clock, mei):
    begun = await post(feishu, data=BEGIN)
    await clock.advance(seconds=begun["expires_in"])
    with pytest.raises(ClientRefusal, match="expired"):
        feishu.registration.approve(begun["verification_uri_complete"], mei)
