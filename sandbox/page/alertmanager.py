"""Plays an Alertmanager with one rule, and posts its webhook's bodies to the bot."""

import asyncio
from datetime import UTC, datetime
from typing import Literal

import aiohttp
from aiohttp import web
from pydantic import BaseModel

from sandbox.errors import ClientRefusal
from sandbox.page.scene import Scene
from sandbox.wire import Json

RULE = "HighErrorRate"
SUMMARIES = {"en": "7.4% of checkout requests fail (limit 1%)", "zh": "下单请求失败率 7.4%（阈值 1%）"}


class Step(BaseModel):
    step: Literal["fire", "repeat", "anotherHost", "recover"]


class Alertmanager:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._firing: dict[str, str] = {}
        """By host, when it began."""
        self._in_turn = asyncio.Lock()

    async def post(self, request: web.Request) -> web.Response:
        step = Step.model_validate_json(await request.read()).step
        if not self._scene.monitor_url:
            raise ClientRefusal("this bot takes no posts from monitors")
        async with self._in_turn:
            firing, now = dict(self._firing), datetime.now(UTC).isoformat()
            if not firing and step in ("repeat", "recover"):
                is_chinese = self._scene.language == "zh"
                raise ClientRefusal(
                    "还没有告警，请先点「触发」" if is_chinese else "nothing is firing: choose Firing first"
                )
            if not firing or step == "anotherHost":
                firing[f"web-{len(firing) + 1}"] = now
            body = self._body(firing, ended=now if step == "recover" else None)
            async with aiohttp.request("POST", await self._scene.monitor_url(), json=body) as answer:
                if answer.status != 200:
                    raise ClientRefusal(await answer.text())
            self._firing = {} if step == "recover" else firing
        return web.json_response({})

    def _body(self, firing: dict[str, str], *, ended: str | None) -> Json:
        status = "resolved" if ended else "firing"
        notes = {"summary": SUMMARIES[self._scene.language], "runbook_url": "https://example.com/runbook"}
        alerts = [
            {
                "status": status,
                "labels": {"alertname": RULE, "instance": host, "severity": "critical"},
                "annotations": notes,
                "startsAt": began,
                "endsAt": ended or "0001-01-01T00:00:00Z",
                "fingerprint": host.encode().hex(),
            }
            for host, began in firing.items()
        ]
        return {
            "version": "4",
            "status": status,
            "groupKey": f'{{}}:{{alertname="{RULE}"}}',
            "alerts": alerts,
        }
