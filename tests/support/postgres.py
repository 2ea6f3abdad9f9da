"""A throw-away PostgreSQL server on loopback. As a program, it runs a command with TEST_POSTGRES_URL set."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg

URL_VARIABLE = "TEST_POSTGRES_URL"
PASSWORD = "scratch-password"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]), default=None
    )
    return Path(found).resolve().parent if found else None


class PostgresServer:
    def __init__(self, *, durable=False, certificate=None):
        self._certificate = certificate
        self._programs = programs()
        if not self._programs:
            raise RuntimeError("PostgreSQL's server is not installed: on Debian, apt install postgresql.")
        self._fsync = "on" if durable else "off"
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.url = f"postgres://larkwatch:{PASSWORD}@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="larkwatch-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self._run(
            "initdb", "-Ddata", "-Ularkwatch", "-Amd5", "--pwfile=password", "-EUTF8", "--locale=C", "-N"
        )
        if self._certificate:
            copy = Path(shutil.copy(self._certificate, self._folder / "data/server.pem"))
            copy.chmod(0o600)
            shutil.chown(copy, self._user or os.geteuid())
            with (self._folder / "data/postgresql.conf").open("a") as settings:
                settings.write("ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        settings = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync={self._fsync} -c max_connections=200"
        self._run("pg_ctl", "start", "-Ddata", "-llog", "-w", "-o", settings)

    def crash(self):
        self._run("pg_ctl", "stop", "-Ddata", "-mimmediate")

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL, check=True)


def empty_database(server_url, name):
    """Its URL."""
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f'DROP DATABASE IF EXISTS "{name}" WITH (FORCE)')
        server.execute(f'CREATE DATABASE "{name}"')
    return f"{server_url.rpartition('/')[0]}/{name}"


if __name__ == "__main__":
    with PostgresServer() as scratch:
        status = subprocess.call(sys.argv[1:], env=os.environ | {URL_VARIABLE: scratch.url})
    sys.exit(status)
