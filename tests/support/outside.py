"""Stand-ins for Slack's and Discord's incoming webhooks, as those services document them."""

import asyncio
import math
import re
from collections import deque
from datetime import timedelta

from aiohttp import web

SECRET = "s3cretOfTheWebhook0123456789"
DROP, HANG = "drop", "hang"


def length(text):
    return len(text.encode("utf-16-le")) // 2


def slack_refusal(body):
    if not body.get("text") and not body.get("blocks"):
        return "no_text"
    most = {"header": 150, "section": 3000}
    fits = all(1 <= length(block["text"]["text"]) <= most[block["type"]] for block in body.get("blocks", ()))
    return None if fits else "invalid_blocks"


def slack_mentions(body):
    texts = [block["text"] for block in body.get("blocks", ())]
    found = re.findall(r"<[@!#][^>]*>", "\n".join([body["text"], *(text["text"] for text in texts)]))
    parsed = [text["text"] for text in texts if text["type"] == "mrkdwn" and not text.get("verbatim")]
    return found + re.findall(r"@\w+", "\n".join(parsed))


class Webhook:
    path = ""

    def __init__(self, clock):
        self.clock = clock
        self.posts, self.mentions, self.times, self.limited = [], [], [], 0
        self.deleted = False
        self.faults = deque()
        """For the next posts: a status, with or without headers; or DROP or HANG, after the message is shown."""

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        self._port = 0
        await self.come_back()
        self._port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self._port}{self.path}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def go_away(self):
        await self._site.stop()

    async def come_back(self):
        self._site = web.TCPSite(self._runner, "127.0.0.1", self._port)
        await self._site.start()

    async def _handle(self, request):
        if self.deleted or request.path != self.path:
            return self._unknown()
        self.times.append(self.clock.now())
        fault = self.faults.popleft() if self.faults else None
        if fault and fault not in (DROP, HANG):
            status, headers = fault if isinstance(fault, tuple) else (fault, {})
            return web.Response(
                status=status, headers=headers, text=f"<html>Cannot serve {request.path}</html>"
            )
        response = await self._answer(request)
        if fault == DROP:
            request.transport.abort()
        if fault == HANG:
            await asyncio.Event().wait()
        return response


class Slack(Webhook):
    path = f"/services/T000/B000/{SECRET}"
    _last = None

    @property
    def texts(self):
        return ["\n".join(block["text"]["text"] for block in post["blocks"]) for post in self.posts]

    def _unknown(self):
        return web.Response(status=404, text="no_service")

    async def _answer(self, request):
        body = await request.json()
        if refusal := slack_refusal(body):
            return web.Response(status=400, text=refusal)
        if self._last and self.clock.now() - self._last < timedelta(seconds=1):
            self.limited += 1
            return web.Response(status=429, text="rate_limited", headers={"Retry-After": "1"})
        self._last = self.clock.now()
        self.posts.append(body)
        self.mentions += slack_mentions(body)
        return web.Response(text="ok")


class Discord(Webhook):
    path = f"/api/webhooks/1234/{SECRET}"
    blocks = False
    _reset_at, _remaining = None, 0

    @property
    def texts(self):
        return [post["content"] for post in self.posts]

    def _unknown(self):
        return web.json_response({"message": "Unknown Webhook", "code": 10015}, status=404)

    async def _answer(self, request):
        if self.blocks or not re.match(r"DiscordBot \(\S+, \S+\)", request.headers["User-Agent"]):
            return web.json_response({"message": "internal network error", "code": 40333}, status=403)
        if request.method == "GET":
            return web.json_response({"id": "1234", "type": 1, "token": SECRET})
        body, now = await request.json(), self.clock.now()
        if not self._reset_at or now >= self._reset_at:
            self._reset_at, self._remaining = now + timedelta(seconds=2.5), 5
        wait = (self._reset_at - now).total_seconds()
        if not self._remaining:
            self.limited += 1
            limited = {"message": "You are being rate limited.", "retry_after": wait, "global": False}
            return web.json_response(limited, status=429, headers={"Retry-After": str(math.ceil(wait))})
        self._remaining -= 1
        if not (body.get("content", "").strip() and length(body["content"]) <= 2000):
            return web.json_response({"message": "Invalid Form Body", "code": 50035}, status=400)
        self.posts.append(body | {"query": dict(request.query)})
        if body.get("allowed_mentions") != {"parse": []}:
            self.mentions += re.findall(r"@everyone|@here|<@[!&]?\d+>", body["content"])
        headers = {"X-RateLimit-Remaining": str(self._remaining), "X-RateLimit-Reset-After": str(wait)}
        if request.query.get("wait") != "true":
            return web.Response(status=204, headers=headers)
        return web.json_response({"id": str(len(self.posts)), "content": body["content"]}, headers=headers)
