"""Each kind of outgoing call through tinyproxy and microsocks, to a server whose certificate is our own."""

import ssl
from subprocess import DEVNULL

import httpx2
import pytest
from aiohttp import web
from yarl import URL

from core import network
from core.clock import Clock
from core.config.connections import Connection
from core.config.queries import Query
from core.config.transcription import Transcription
from core.errors import CallFailed, Refusal
from core.home import Home
from core.secret_store import SecretStore
from feishu.client import FeishuClient
from handlers.automation.gates.client import CheckFailed, QueryClient
from handlers.automation.gates.sources import fetch_items
from handlers.chat.transcription import transcribe
from handlers.delivery.webhook_client import call_webhook
from sessions.runtimes.model.endpoint import client_for
from tests.support.network import certificate_in, listening
from tests.support.process import free_port

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
async def service(aiohttp_server, tmp_path, monkeypatch):
    async def answer(request):
        if request.path == "/socket":
            await (socket := web.WebSocketResponse()).prepare(request)
            await socket.send_str("hello")
            return socket
        return web.json_response(
            {"text": "hello", "code": 0, "tenant_access_token": "t", "expire": 7200, "items": [{"id": 7}]}
        )

    certificate, tls = certificate_in(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(network, "_is_loopback", lambda host: False)
    network.tls_context.cache_clear()
    yield f"https://127.0.0.1:{(await aiohttp_server(app, ssl=tls)).port}"
    network.tls_context.cache_clear()


@pytest.fixture(params=["http", "socks"])
async def proxy(request, tmp_path):
    """Its URL. It wants the password "right"."""
    port, settings = free_port(), tmp_path / "tinyproxy.conf"
    settings.write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth me right\n")
    command = {
        "http": ("tinyproxy", "-d", "-c", settings),
        "socks": ("microsocks", "-i", "127.0.0.1", "-p", port, "-u", "me", "-P", "right"),
    }
    async with listening(port, *command[request.param], stdout=DEVNULL, stderr=DEVNULL):
        yield f"{request.param}://me:right@127.0.0.1:{port}"


async def call_feishu(url, clock):
    async with FeishuClient(base_url=url, app_id="cli_a", app_secret="secret", clock=clock) as client:
        await client.check_credentials()
        async with client.transport.session_for(URL(url)).ws_connect(f"{url}/socket") as socket:
            return await socket.receive_str() == "hello"


async def call_a_webhook(url, clock):
    connection = Connection(kind="slack", url=url)
    return (await call_webhook(connection, SecretStore(Home.from_environment()), "GET", clock)).status == 200


async def call_a_tracker(url, clock):
    query = Query(kind="json", url=url, items_path="items")
    return len(await fetch_items(QueryClient(query, SecretStore(Home.from_environment()), clock))) == 1


async def call_a_model(url, clock):
    async with client_for(url) as http:
        return (await http.get(url)).status_code == 200


async def call_a_transcriber(url, clock):
    service = Transcription(base_url=url, model="whisper-1")
    return await transcribe(service, SecretStore(Home.from_environment()), clock, b"OggS") == "hello"


@pytest.mark.parametrize(
    "call", [call_feishu, call_a_webhook, call_a_tracker, call_a_model, call_a_transcriber]
)
async def test_a_call_goes_through_the_proxy(call, service, proxy, monkeypatch):
    clock = Impatient()
    monkeypatch.setenv("all_proxy", proxy)
    assert await call(service, clock)
    monkeypatch.setenv("all_proxy", proxy.replace("right", "wrong"))
    with pytest.raises((CallFailed, CheckFailed, Refusal, httpx2.ProxyError)) as failure:
        await call(service, clock)
    assert "wrong" not in str(failure.value) and not getattr(failure.value, "maybe_applied", False)
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    assert await call(service, clock)


async def test_a_certificate_that_nobody_vouches_for_is_refused(service, proxy, monkeypatch):
    monkeypatch.setenv("all_proxy", proxy)
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(CallFailed, match="certificate is not trusted"):
        await call_a_webhook(service, Impatient())


class Impatient(Clock):
    """The real clock, without the pauses between attempts."""

    async def sleep(self, seconds):
        pass
