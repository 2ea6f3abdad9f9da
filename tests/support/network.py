"""Real servers on loopback that stand between larkwatch and a service, and a certificate for that service."""

import asyncio
import os
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager

import pytest

from tests.support.process import eventually


def certificate_in(folder):
    """A file with a self-signed certificate for 127.0.0.1, and its key."""
    file = folder / "loopback.pem"
    subprocess.run(
        [
            *(
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:prime256v1",
                "-nodes",
            ),
            *(
                "-subj",
                "/CN=loopback",
                "-addext",
                "subjectAltName=IP:127.0.0.1",
                "-keyout",
                file,
                "-out",
                file,
            ),
        ],
        check=True,
        capture_output=True,
    )
    return file


@asynccontextmanager
async def listening(port, program, *arguments, **options):
    """Runs an installed program, from when it listens. Without it the test is skipped, but not in CI."""
    if not (found := shutil.which(program) or shutil.which(program, path="/usr/sbin")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")

    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = await asyncio.create_subprocess_exec(found, *map(str, arguments), **options)
    try:
        await eventually(accepts)
        yield
    finally:
        process.kill()
        await process.wait()
