"""A kill -9 while git is making a conversation's checkout."""

import json

import psutil
import pytest

from tests.process.test_hosted_agents import configure_coder, lives, started  # noqa: F401
from tests.support.process import eventually
from tests.support.repositories import git, repository_in


@pytest.mark.heavy
async def test_half_a_checkout_is_made_again_and_its_git_is_ended(larkwatch, store, mei, started):  # noqa: F811
    shop, begun = repository_in(larkwatch.folder / "shop"), larkwatch.folder / "begun"
    (shop / "z.txt").write_text("the last file")
    git(shop, "add", "z.txt")
    git(shop, "commit", "-qm", "More")
    (shop / ".git/info").mkdir(exist_ok=True)
    (shop / ".git/info/attributes").write_text("z.txt filter=slow\n")
    git(shop, "config", "filter.slow.smudge", f"test -e {begun} || (touch {begun}; sleep 120); cat")
    configure_coder(larkwatch)
    with larkwatch.home.config.open("a") as config:
        config.write(f"workspace = {json.dumps(f'worktree:{shop}')}\n")

    server = await larkwatch.serve()
    await mei.says("!sh cat z.txt; git status --short")
    await eventually(begun.exists)
    started.extend(psutil.Process(server.pid).children(recursive=True))
    await larkwatch.crash()
    assert any(map(lives, started)) and not (larkwatch.home.workspaces / "1/z.txt").exists()

    await larkwatch.serve()
    await eventually(lambda: any("the last file" in message.text for message in mei.chat.from_bot))
    assert not any(map(lives, started))
    assert git(larkwatch.home.workspaces / "1", "status", "--short") == ""
    assert len(git(shop, "worktree", "list").splitlines()) == 2
    assert "nothing  worktree  larkwatch/1-" in (await larkwatch.run("checkout", "list")).stdout
