"""PostgreSQL as hosted services offer it: behind PgBouncer, with TLS, and with libpq's options in its URL."""

import os
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from yarl import URL

from core.errors import Refusal
from storage.db import sql
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from storage.models import Fact
from tests.support.network import certificate_in, listening
from tests.support.postgres import PostgresServer
from tests.support.process import free_port

pytestmark = pytest.mark.postgres


@asynccontextmanager
async def pgbouncer(url, mode, *, round_robin=0):
    server, port = URL(url), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{server.user}" "{server.password}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = md5\n"
            f"auth_file = {folder}/users\npool_mode = {mode}\nserver_round_robin = {round_robin}\n"
        )
        user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        async with listening(port, "pgbouncer", "-q", folder / "pgbouncer.ini", user=user):
            yield str(server.with_port(port))


async def test_a_pooler_in_session_mode_keeps_our_timeouts(shared, clock):
    async with pgbouncer(shared.url, "session") as url, Database.open(url, clock=clock, node="a") as database:
        await database.write(lambda tx: tx.create(Fact, key="note", value="kept"))
        assert (await sql.rows("SHOW idle_in_transaction_session_timeout"))[0][0] == "5s"
        assert (await sql.report("SHOW default_transaction_read_only"))[0][0] == "on"
    assert shared.rows("SELECT value FROM fact WHERE key = 'note'") == [{"value": "kept"}]


@pytest.mark.parametrize("round_robin", [0, 1])
async def test_a_pooler_in_transaction_mode_is_refused(shared, clock, round_robin):
    async with pgbouncer(shared.url, "transaction", round_robin=round_robin) as url:
        with pytest.raises(Refusal, match="transaction mode"):
            async with Database.open(url, clock=clock, node="a"):
                pass


async def test_the_options_in_a_hosted_services_url(clock, tmp_path, monkeypatch):
    async def is_encrypted(options):
        async with Database.open(f"{server.url}?{options}", clock=clock, node="a"):
            return (await sql.rows("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))[0][0]

    certificate = certificate_in(tmp_path)
    checked = ("sslmode=require&channel_binding=require", "sslrootcert=system")
    with PostgresServer(certificate=certificate) as server:
        assert await is_encrypted("sslmode=require&connect_timeout=10&keepalives=1&keepalives_idle=30")
        assert not await is_encrypted("sslmode=disable&channel_binding=prefer&gssencmode=disable")
        for options in checked:
            with pytest.raises(StorageUnavailable, match=r"certificate .* is not trusted"):
                await is_encrypted(options)
        with pytest.raises(Refusal, match="root certificate file"):
            await is_encrypted("sslmode=verify-full")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert [await is_encrypted(options) for options in checked] == [True, True]
