import pytest

from tests.unit.sessions.runtimes.acp_rig import Rig


@pytest.fixture
async def acp(tmp_path, clock):
    rig = Rig(tmp_path, clock)
    yield rig
    await rig.close()
