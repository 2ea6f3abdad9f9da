import asyncio
import json

import pytest
from aiohttp import web

from feishu.errors import FeishuError, Unreachable
from tests.support.idle import idle

PNG = b"\x89PNG\r\n\x1a\n" + bytes(64)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "downloads"


async def test_a_file_goes_out_under_its_chinese_name(client, mei):
    key = await client.upload_file('Q3 "预算".xlsx', b"cells")
    await client.send(mei.open_id, "file", json.dumps({"file_key": key}), uuid="u1")
    assert (mei.chat.from_bot[0].data, mei.chat.from_bot[0].upload.name) == (b"cells", 'Q3 "预算".xlsx')


async def test_an_upload_survives_a_rejected_token(client, feishu, mei):
    await client.check_credentials()
    feishu.expire_tokens()
    key = await client.upload_image(PNG)
    await client.send(mei.open_id, "image", json.dumps({"image_key": key}), uuid="u1")
    assert mei.chat.from_bot[0].data == PNG


@pytest.mark.parametrize(
    "data", [bytes(range(256)) * 10_000, b'{"code": 230001, "msg": "a log"}'], ids=["big", "like an error"]
)
async def test_a_download(client, mei, folder, data):
    said = await mei.sends_file("日志 1.json", data, wait=False)
    saved = await client.download(said.id, said.content["file_key"], "file", folder / "log")
    assert (saved.size, saved.file_name) == (len(data), "日志 1.json")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"log": data}


async def test_a_download_with_the_wrong_key(client, mei, folder):
    said = await mei.sends_image(PNG, wait=False)
    with pytest.raises(FeishuError, match="not in that message"):
        await client.download(said.id, "img_other", "image", folder / "shot")
    assert not folder.exists()


@pytest.fixture
async def stalling(client_with, aiohttp_server):
    """A client whose server sends half of any file, and then nothing."""
    over = asyncio.Event()

    async def token(request):
        return web.json_response({"code": 0, "tenant_access_token": "t-1", "expire": 7200})

    async def half(request):
        response = web.StreamResponse(headers={"Content-Length": str(3 << 20)})
        await response.prepare(request)
        await response.write(bytes(3 << 19))
        await over.wait()
        return response

    app = web.Application()
    app.add_routes([web.post("/{path:.*}", token), web.get("/{path:.*}", half)])
    server = await aiohttp_server(app)
    async with client_with(base_url=str(server.make_url(""))) as client:
        yield client
    over.set()


async def test_a_download_that_stalls_leaves_nothing(stalling, clock, folder):
    with pytest.raises(Unreachable):
        await clock.run(stalling.download("om_1", "file_1", "file", folder / "log"))
    assert list(folder.iterdir()) == []


async def test_a_download_that_is_cancelled_leaves_nothing(stalling, folder):
    download = asyncio.create_task(stalling.download("om_1", "file_1", "file", folder / "log"))
    await idle()
    assert [path.suffix for path in folder.iterdir()] == [".part"]
    download.cancel()
    await asyncio.wait([download])
    assert list(folder.iterdir()) == []
