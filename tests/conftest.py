import gc
import os
import shutil
import signal

import pytest
from hypothesis import settings

from bot.process.fast_imports import fast_imports
from core.home import Home
from storage.backends.sqlite import PRAGMAS
from storage.db.database import Database
from tests.support.clock import FakeClock
from tests.support.idle import IdleLoop, count_database_work
from tests.support.postgres import URL_VARIABLE, empty_database
from tests.support.shortcuts import draw_no_constants_from_our_code, prepare_models_once
from tests.support.stores import PostgresStore, SqliteStore

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
draw_no_constants_from_our_code()
count_database_work()
prepare_models_once()
gc.set_threshold(50_000, 10, 10)
# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

POSTGRES = os.environ.get(URL_VARIABLE)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with fast_imports():
        return (yield)


def pytest_asyncio_loop_factories(config, item):
    return {"loop": IdleLoop}


def pytest_runtest_setup(item):
    if POSTGRES and item.get_closest_marker("sqlite_only"):
        pytest.skip("it is about the SQLite file")


@pytest.fixture(autouse=True)
def scratch_environment(monkeypatch, tmp_path):
    """No test sees the developer's settings, home folder or proxy, and none can reach Feishu."""
    for name in list(os.environ):
        if name.startswith(("LARK_", "LARKWATCH_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LARKWATCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LARKWATCH_LANG", "en")
    monkeypatch.setenv("LARK_DOMAIN", "http://127.0.0.1:9")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(scope="session")
def postgres_url():
    """An empty database for this test process."""
    return POSTGRES and empty_database(POSTGRES, f"test_{os.getpid()}")


@pytest.fixture
async def migrated(tmp_path_factory, postgres_url, clock):
    """Made once, since migrating is most of a start. On PostgreSQL, the file only marks that it was done."""
    template = tmp_path_factory.getbasetemp() / "migrated.db"
    if not template.exists():
        async with Database.open(postgres_url or template, clock=clock, node="template"):
            template.touch()
    return template


@pytest.fixture
def store(scratch_environment, migrated, postgres_url, monkeypatch):
    """An empty database."""
    # Only a power cut would show the difference. Servers in processes of their own still wait for the disk.
    monkeypatch.setitem(PRAGMAS, "synchronous", "OFF")
    home = Home.from_environment()
    home.create()
    if not postgres_url:
        shutil.copy(migrated, home.database)
        yield SqliteStore(home.database)
        return
    store = PostgresStore(postgres_url)
    store.empty()
    yield store
    store.close()
