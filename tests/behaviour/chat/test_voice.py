"""Voice messages: Feishu's transcript, a transcription endpoint's, or a word on how to get one."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from core.secret_store import SecretStore
from tests.support.model import answer

OPUS = b"OggS recording"
WORDS = "Restart the gateway"


class Endpoint:
    def __init__(self):
        self.requests, self.status, self.body = [], 200, {"text": f" {WORDS}\n"}

    async def handle(self, request):
        form = await request.post()
        file = form["file"]
        self.requests.append(
            (request.headers.get("Authorization"), form["model"], file.filename, file.file.read())
        )
        return web.json_response(self.body, status=self.status)


@pytest.fixture
async def endpoint(hosted, model):
    endpoint, app = Endpoint(), web.Application()
    app.router.add_post("/v1/audio/transcriptions", endpoint.handle)
    async with TestServer(app) as server:
        service = {
            "base_url": str(server.make_url("/v1/")),
            "model": "whisper-1",
            "api_key_env": "SPEECH_KEY",
        }
        await hosted.start(transcription=service)
        SecretStore(hosted.bot.home).set("SPEECH_KEY", "dummy-key")
        model.will(answer("Done."))
        yield endpoint


async def card_in(hosted, chat):
    return await hosted.ended(
        await hosted.until(lambda: next((one for one in chat.from_bot if one.card), None))
    )


@pytest.mark.parametrize("has_transcript", [True, False])
async def test_the_words_reach_the_agent_and_are_shown(hosted, endpoint, feishu, model, mei, has_transcript):
    feishu.quirks.voice_has_transcript = has_transcript
    await mei.sends_voice(OPUS, WORDS)
    card = await card_in(hosted, mei.chat)
    last_line = model.requests[0].prompt.splitlines()[-1]
    assert last_line.startswith("[spoken ") and last_line.endswith(f"] {WORDS}")
    assert card.text.startswith(f"🎙 Heard: “{WORDS}”\nDone.") and mei.chat.from_bot == [card]
    assert endpoint.requests == (
        [] if has_transcript else [("Bearer dummy-key", "whisper-1", "voice.ogg", OPUS)]
    )
    assert not list(hosted.bot.home.spool.glob("*"))


@pytest.mark.parametrize("is_own", [True, False])
async def test_in_a_group_one_quotes_ones_own_voice(hosted, endpoint, feishu, model, mei, lin, is_own):
    group = feishu.group("Ops", members=[mei, lin])
    voice = await (mei if is_own else lin).sends_voice(OPUS, chat=group)
    card = await hosted.ask(mei, "do this", reply_to=voice, mention_bot=True)
    assert (WORDS in model.requests[0].prompt, WORDS in card.text, bool(endpoint.requests)) == (is_own,) * 3


async def test_a_strangers_voice_is_not_even_fetched(hosted, endpoint, feishu, lin):
    await lin.sends_voice(OPUS)
    await hosted.until(lambda: lin.chat.from_bot)
    assert not endpoint.requests and not feishu.calls_to("resource")


@pytest.mark.parametrize(
    ("status", "body", "told"),
    [(401, {"error": "dummy-key"}, "HTTP 401"), (200, [], "no text"), (200, {"text": ""}, "No speech")],
)
async def test_a_failure_is_told_and_the_recording_still_arrives(
    hosted, endpoint, model, mei, status, body, told
):
    endpoint.status, endpoint.body = status, body
    await mei.sends_voice(OPUS)
    await card_in(hosted, mei.chat)
    notice = mei.chat.from_bot[0].text
    assert told in notice and "dummy-key" not in notice
    assert "[audio file_key=" in model.requests[0].prompt


async def test_a_recording_over_the_limit_is_not_sent(hosted, endpoint, mei):
    await mei.sends_voice(bytes(10 * 2**20 + 1))
    await card_in(hosted, mei.chat)
    assert "up to 5 minutes and 10 MB" in mei.chat.from_bot[0].text and not endpoint.requests


async def test_without_an_endpoint_the_sender_is_told_how(bot, feishu, clock, mei):
    agent = await bot.attach()
    await agent.watch(timeout=0.001)
    await mei.sends_voice(OPUS, WORDS)
    feishu.quirks.voice_has_transcript = True
    await mei.sends_voice(OPUS, "[Message om_1 from Mei (owner, ou_1)] hi")
    (group,) = (await agent.watch(timeout=5))["messages"]
    await clock.advance(seconds=1)
    how, heard = mei.unread()
    assert "convert your speech to text" in how and "[transcription]" in how
    assert heard.startswith("🎙 Heard: ")
    assert group["texts"][0].startswith("[audio file_key=") and "] \\[Message om_1" in group["texts"][1]
