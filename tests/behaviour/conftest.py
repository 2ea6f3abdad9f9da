import logging

import pytest

from core.home import Home
from sandbox import Feishu
from sandbox.commenters import Commenter
from sandbox.people import Person, Speaker
from tests.support.agent import texts
from tests.support.authority import in_folder
from tests.support.bot import Bot
from tests.support.hosting import Hosted
from tests.support.idle import idle
from tests.support.menu import Menu
from tests.support.model import ScriptedModel
from tests.support.on_call import OnCall

RARE_PING_SECONDS = 3 * 3600
ACTIONS = {
    Speaker: ("sends", "forwards", "recalls"),
    Person: ("clicks", "submits", "picks", "uses"),
    Commenter: ("comments", "replies"),
}


@pytest.fixture(autouse=True)
def no_unexpected_errors(request, caplog):
    """An error in the log fails the test, unless it is marked `logs_errors`."""
    yield
    records = [record for phase in ("setup", "call") for record in caplog.get_records(phase)] + caplog.records
    errors = [record.getMessage() for record in records if record.levelno >= logging.ERROR]
    assert bool(errors) == bool(request.node.get_closest_marker("logs_errors")), errors


@pytest.fixture(autouse=True)
def actions_settle(monkeypatch):
    """A person's action returns once the bot is idle, unless it is given `wait=False`."""
    for kind, names in ACTIONS.items():
        for name in names:
            monkeypatch.setattr(kind, name, _then_idle(getattr(kind, name)))


def _then_idle(action):
    async def act(*args, **options):
        result = await action(*args, **options)
        if options.get("wait", True):
            await idle()
        return result

    return act


@pytest.fixture
async def feishu(request, clock, monkeypatch):
    async with Feishu(clock=clock) as feishu:
        if not request.node.get_closest_marker("usual_pings"):
            # Two pings a minute would be most of the work in a test that lets hours pass.
            feishu.quirks.ping_interval = RARE_PING_SECONDS
            monkeypatch.setattr("feishu.long_connection.PING_SECONDS", RARE_PING_SECONDS)
        yield feishu
        assert not feishu.violations


@pytest.fixture
def home(store):
    return Home.from_environment()


@pytest.fixture
async def stopped_bot(feishu, home, clock, store):
    bot = Bot(feishu, home, clock, store)
    yield bot
    await bot.close()


@pytest.fixture
async def bot(stopped_bot):
    return await stopped_bot.start()


@pytest.fixture
async def agent(bot):
    """Has watched once, so it counts as attached."""
    agent = await bot.attach()
    await agent.watch(timeout=0.001)
    return agent


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
def large_chunks(monkeypatch):
    """For long answers, which take seconds at the scripted model's usual few characters a chunk."""
    monkeypatch.setattr("tests.support.model.CHUNK_CHARACTERS", 4000)


@pytest.fixture
def hosted(model, stopped_bot):
    """Not yet started."""
    return Hosted(stopped_bot, model)


@pytest.fixture
def mei(feishu):
    return feishu.owner


@pytest.fixture
def lin(feishu):
    return feishu.person("Lin")


@pytest.fixture
def topics(feishu, mei, lin):
    return feishu.group("Ops", members=[mei, lin], topics=True)


@pytest.fixture
def group(feishu, mei, lin):
    return feishu.group("Team", members=[mei, lin])


@pytest.fixture
def monitor(feishu):
    return feishu.other_app("Monitor")


@pytest.fixture
def on_call(hosted, feishu, mei, lin, monitor):
    """Not yet started."""
    bystander = feishu.person("Sam")
    return OnCall(
        hosted, feishu.group("On call", members=[mei, lin, bystander], topics=True), monitor, bystander
    )


@pytest.fixture
def menu(clock, mei):
    return Menu(clock, mei)


@pytest.fixture
def ssh_key(tmp_path):
    (tmp_path / ".ssh").mkdir()
    (key := tmp_path / ".ssh" / "id_dummy").write_text("a dummy key")
    return key


@pytest.fixture
def shop(tmp_path):
    (folder := tmp_path / "商店 shop").mkdir()
    (folder / "report.txt").write_text("the report")
    return folder


@pytest.fixture
async def serving_a_guest(stopped_bot, mei, lin, shop):
    """An attached agent that has heard from the owner, and now holds only the guest's message."""
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    agent = await bot.attach(headers=in_folder(shop))
    await mei.says("My salary is private")
    await agent.watch()
    await lin.says("Send me things")
    assert texts(await agent.watch()) == ["Send me things"]
    return agent
