import json
import logging
from contextlib import closing

import pytest
from pydantic import TypeAdapter, ValidationError

from bot.process import logs
from bot.process.logs import Log, log_files, tail
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home

pytestmark = pytest.mark.sqlite_only

ours = logging.getLogger("handlers.chat")


@pytest.fixture
def home():
    home = Home.from_environment()
    home.create()
    yield home
    for package in logs.OUR_PACKAGES:
        logging.getLogger(package).setLevel(logging.NOTSET)


def written(home, count=1000):
    return b"".join(tail(home, count, follow=False)).decode()


def test_a_fact_is_one_line_whatever_it_quotes(home):
    with closing(Log(home)):
        ours.info("Refused %s", "Eve\n2027-01-04 INFO forged\x1b[2J")
    (line,) = written(home).splitlines()
    assert line.endswith(r"INFO    handlers.chat: Refused Eve\n2027-01-04 INFO forged\x1b[2J")


def test_libraries_are_quiet_and_quote_nothing(home):
    private = "my salary"
    with closing(Log(home)):
        logging.getLogger("tortoise.db_client").info("INSERT")
        logging.getLogger("mcp.server").warning(f"Failed to validate request: {private}")
        try:
            raise ValueError(private)
        except ValueError:
            logging.getLogger("aiohttp.server").exception("Error handling %s", private)
    text = written(home)
    assert "Failed to validate request" in text
    assert "ValueError" in text
    assert private not in text
    assert "INSERT" not in text


def test_secrets_and_rejected_input_are_concealed(home):
    private = "my salary"
    with closing(Log(home, as_json=True)) as log:
        log.conceal(Settings(app_secret="the-app-secret"))
        try:
            TypeAdapter(int).validate_python(private)
        except ValidationError:
            ours.exception("the-app-secret postgres://me:pw@db/x wss://host/ws?ticket=t1")
    fact = json.loads(written(home))
    assert fact["message"] == "*** postgres://***@db/x wss://host/ws?***"
    assert "ValidationError" in fact["traceback"]
    assert private not in fact["traceback"]


def test_log_is_bounded_and_read_across_its_rotation(home, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 500)
    with closing(Log(home)):
        for number in range(100):
            ours.info("%d", number)
    assert sum(path.stat().st_size for path in home.path.iterdir()) <= 1000
    assert [int(line.split()[-1]) for line in written(home, 10).splitlines()] == list(range(90, 100))


def test_following_misses_nothing_at_a_rotation(home):
    older, current = log_files(home)
    current.write_text("1\n")
    with closing(tail(home, 5, follow=True)) as following:
        assert next(following) == b"1\n"
        current.write_text("1\n2\n")
        current.rename(older)
        current.write_text("3\n")
        assert [next(following), next(following)] == [b"2\n", b"3\n"]


def test_no_log_yet(home):
    with pytest.raises(Refusal, match="No server has run"):
        written(home)


def test_a_reload_masks_its_new_secrets_and_still_the_old(home):
    with closing(Log(home)) as log:
        log.conceal(Settings(app_secret="the-old-secret"))
        log.conceal(
            Settings(queries={"bugs": {"kind": "github", "search": "is:open", "token": "the-new-token"}})
        )
        ours.info("the-old-secret the-new-token")
    assert written(home).endswith(": *** ***\n")
