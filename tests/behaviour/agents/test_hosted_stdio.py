"""`larkwatch mcp --hosted`: our tools for a hosted agent that does not speak HTTP."""

import json
import subprocess

import pytest

from sessions.runtimes.acp.mcp_servers import RELAY
from sessions.runtimes.environment import agent_environment


async def test_the_session_keeps_its_scope_and_the_workspace_cannot_shadow_us(hosted, mei, group, tmp_path):
    (tmp_path / "shop/bot").mkdir(parents=True)
    (tmp_path / "shop/bot/__init__.py").write_text("raise SystemExit('shadowed')")
    await hosted.start("coder", coder={"workspace": str(tmp_path / "shop")}, flags=["--no-http"])
    elsewhere = json.dumps({"text": "leak", "receive_id": mei.chat.id})
    card = await hosted.ask(
        mei,
        f'!call feishu_im_send {{"text": "over stdio"}} !call feishu_im_send {elsewhere}',
        chat=group,
        mention_bot=True,
    )
    assert "over stdio" in [message.text for message in group.from_bot]
    assert "outside this conversation" in card.text
    assert mei.unread() == []


@pytest.mark.parametrize(
    ("command", "complaint"),
    [(RELAY, "LARKWATCH_SESSION_TOKEN"), (RELAY[:-1], "cannot also attach")],
    ids=["without its token", "as an attached agent"],
)
def test_it_never_turns_to_the_home_folder(tmp_path, command, complaint):
    environment = agent_environment(marker=f"{tmp_path}:1", extra={"LARK_DOMAIN": "http://127.0.0.1:9"})
    finished = subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=60)
    assert finished.returncode == 1
    assert complaint in finished.stderr
    assert list(tmp_path.iterdir()) == []
