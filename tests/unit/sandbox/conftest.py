import aiohttp
import pytest

from sandbox import Feishu
from tests.unit.sandbox.clients import Api, Listener


@pytest.fixture
async def feishu(clock):
    async with Feishu(clock=clock) as feishu:
        yield feishu


@pytest.fixture
def mei(feishu):
    return feishu.owner


@pytest.fixture
async def http(feishu):
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def api(feishu, http):
    api = Api(feishu, http)
    await api.sign_in()
    return api


@pytest.fixture
async def listen(feishu, http):
    """Opens long connections, and closes them after the test."""
    listeners = []

    async def listen():
        listeners.append(await Listener.connect(feishu, http))
        return listeners[-1]

    yield listen
    for listener in listeners:
        await listener.close()


@pytest.fixture
async def app(listen):
    return await listen()
