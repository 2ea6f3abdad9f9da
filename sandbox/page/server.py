"""The page's own HTTP server. Every route lies under the secret."""

import asyncio
import secrets
from pathlib import Path
from typing import Self

from aiohttp import web

from sandbox.page.actions import Actions, explain_refusals
from sandbox.page.alertmanager import Alertmanager
from sandbox.page.documents import CommentActions
from sandbox.page.feed import Feed
from sandbox.page.guard import add_headers, guard
from sandbox.page.scene import Scene
from sandbox.page.uploads import MAX_FILE_BYTES, Uploads
from sandbox.server import HOST

STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`, which follows the system's tables: a module of the wrong type does not load.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Page:
    def __init__(self, scene: Scene, *, port: int = 0) -> None:
        self._scene, self._port = scene, port
        self._secret = secrets.token_urlsafe(16)
        self._feed = Feed(scene)
        self._files: dict[str, tuple[bytes, str]] = {}

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self._port}/{self._secret}/"

    async def __aenter__(self) -> Self:
        """Raises OSError if the port is taken."""
        self._files = await asyncio.to_thread(_read_static_files)
        self._runner = web.AppRunner(self._app(), access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, HOST, self._port).start()
        except OSError:
            await self._runner.cleanup()
            raise
        self._port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._feed.close()
        await self._runner.cleanup()

    def _app(self) -> web.Application:
        actions, uploads = Actions(self._scene), Uploads(self._scene.feishu)
        comments, alertmanager = CommentActions(self._scene), Alertmanager(self._scene)
        app = web.Application(
            middlewares=[guard(self._secret), explain_refusals], client_max_size=MAX_FILE_BYTES + 1
        )
        app.on_response_prepare.append(add_headers)
        app.add_routes(
            [
                web.get("/{secret}", self._add_slash),
                web.get("/{secret}/feed", self._feed.serve),
                web.get("/{secret}/console", self._to_console),
                web.post("/{secret}/send", actions.send),
                web.post("/{secret}/recall", actions.recall),
                web.post("/{secret}/use", actions.use),
                web.post("/{secret}/alert", actions.alert),
                web.post("/{secret}/monitor", alertmanager.post),
                web.post("/{secret}/comment", comments.write),
                web.post("/{secret}/thread", comments.change),
                web.post("/{secret}/uploads", uploads.store),
                web.get("/{secret}/uploads/{key}", uploads.fetch),
                web.get("/{secret}/{file:.*}", self._static),
            ]
        )
        return app

    async def _add_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{self._secret}/")

    async def _to_console(self, request: web.Request) -> web.Response:
        if not self._scene.console:
            raise web.HTTPNotFound
        asked = request.query.get("language", self._scene.language)
        raise web.HTTPFound(await self._scene.console("zh" if asked == "zh" else "en"))

    async def _static(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        body, media_type = self._files[name]
        if name == "index.html":
            body = body.replace(b'<html lang="en">', f'<html lang="{self._scene.language}">'.encode())
        return web.Response(body=body, content_type=media_type, charset="utf-8")


def _read_static_files() -> dict[str, tuple[bytes, str]]:
    return {
        path.relative_to(STATIC).as_posix(): (path.read_bytes(), MEDIA_TYPES[path.suffix])
        for path in STATIC.rglob("*")
        if path.suffix in MEDIA_TYPES
    }
