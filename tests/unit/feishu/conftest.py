import pytest

from feishu.client import FeishuClient
from sandbox import Feishu


@pytest.fixture
async def feishu(clock):
    async with Feishu(clock=clock) as feishu:
        yield feishu
        assert not feishu.violations


@pytest.fixture
def client_with(feishu, clock):
    def build(**overrides):
        settings = {"base_url": feishu.url, "app_id": feishu.app_id, "app_secret": feishu.app_secret}
        return FeishuClient(**settings | overrides, clock=clock)

    return build


@pytest.fixture
async def client(client_with):
    async with client_with() as client:
        yield client


@pytest.fixture
def mei(feishu):
    return feishu.owner
