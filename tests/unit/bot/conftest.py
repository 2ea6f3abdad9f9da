import pytest

from core.home import Home


@pytest.fixture
def home():
    return Home.from_environment()


@pytest.fixture
def mei(feishu):
    return feishu.owner
