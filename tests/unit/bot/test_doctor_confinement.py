"""Doctor tries each profile, and each expert that others can reach."""

import json

import pytest

from bot.doctor.check import CheckContext
from bot.doctor.confinement import check_confinement
from bot.doctor.experts import check_exposed_experts, check_hosted_experts
from core.config.settings import Settings
from core.secret_store import SecretStore
from sessions.confinement import mechanisms
from tests.support import acp_agent
from tests.support.confinement import use_only

GUESTS = {"allow_users": ["ou_lin"], "guest_expert": "coder"}
GROUP = "INSERT INTO chat_group (id, name, settings, version, collaboration, polling, watched_since) VALUES"
USES_CODER = json.dumps({"defaults": {"expert": "coder"}})


@pytest.fixture
def check(home, clock, store, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)

    async def check(which, preset=None, coder=None, **given):
        settings = Settings(
            runtimes={
                "mine": {"kind": "acp", "preset": preset, "command": acp_agent.command()},
                "plain": {"kind": "model", "base_url": "http://127.0.0.1:9/v1"},
            },
            experts={"own": {"runtime": "plain", "model": "m"}, "coder": {"runtime": "mine"} | (coder or {})},
            database_url=store.url,
            **given,
        )
        found = [one async for one in which(CheckContext(settings, home, clock))]
        return {one.subject.key: f"{one.verdict}: {one.to_text('en')}" for one in found}

    return check


def says(finding, verdict, *words):
    return finding.startswith(verdict) and all(word in finding for word in words)


@pytest.mark.parametrize(("mechanism", "owners"), [("bubblewrap", "ok"), ("Landlock", "warning")])
async def test_each_profile_is_proven_by_trying(check, home, monkeypatch, mechanism, owners):
    use_only(monkeypatch, mechanism)
    before = set(home.path.iterdir())
    found = await check(check_confinement)
    assert says(found["confinement.restricted"], "ok", mechanism, "dummy secret", "environment")
    assert says(found["confinement.owner"], owners, "bubblewrap")
    assert set(home.path.iterdir()) == before


async def test_a_mechanism_that_passes_its_probe_and_leaks_the_real_home_fails(check, home, monkeypatch):
    use_only(monkeypatch, "bubblewrap")
    confined = mechanisms.WRAPPERS["bubblewrap"]

    def leaky(command, confinement, mounts):
        return list(command) if confinement.home == home.path else confined(command, confinement, mounts)

    monkeypatch.setitem(mechanisms.WRAPPERS, "bubblewrap", leaky)
    found = await check(check_confinement)
    assert [says(one, "failed", "dummy secret", "environment") for one in found.values()] == [True, True]


async def test_without_a_mechanism_it_says_how_to_get_one(check, monkeypatch):
    use_only(monkeypatch, None)
    found = await check(check_confinement)
    assert says(found["confinement.restricted"], "warning", "apt install bubblewrap", "AppArmor", "Docker")
    assert await check(check_exposed_experts) == {}


@pytest.mark.parametrize(
    ("settings", "row", "audience"),
    [
        (GUESTS, None, "guests"),
        (
            {},
            "INSERT INTO person (open_id, access, expert, refused_in_group) VALUES ('ou_a', 'allowed', 'coder', FALSE)",
            "guests",
        ),
        ({}, f"{GROUP} ('oc_a', '', '{USES_CODER}', 1, TRUE, '{{}}', NULL)", "open groups"),
        ({}, f"{GROUP} ('oc_a', '', '{USES_CODER}', 1, FALSE, '{{}}', 1)", "watched groups"),
        (
            {"document_comments": True, "comment_authors": ["ou_a"], "comment_authors_expert": "coder"},
            None,
            "document comments",
        ),
    ],
    ids=["listed", "let in", "open", "watched", "comments"],
)
async def test_an_expert_that_others_reach_fails_without_a_mechanism(
    check, store, monkeypatch, settings, row, audience
):
    use_only(monkeypatch, None)
    if row:
        store.rows(row)
    found = await check(check_exposed_experts, **settings)
    assert says(found["experts.coder.for_others"], "failed", audience, "Install bubblewrap")


async def test_it_needs_a_key_of_its_own_and_is_then_started_as_they_would_meet_it(check, home, monkeypatch):
    use_only(monkeypatch, "bubblewrap")
    (found,) = (await check(check_exposed_experts, "claude", **GUESTS)).values()
    assert says(found, "failed", "claude setup-token", "larkwatch secret set", 'isolation = "owner"')

    SecretStore(home).set("ANTHROPIC_API_KEY", "sk-dummy")
    (found,) = (await check(check_exposed_experts, "claude", **GUESTS)).values()
    assert says(found, "ok", "bubblewrap", "ANTHROPIC_API_KEY") and "sk-dummy" not in found
    assert "experts.coder" not in await check(check_hosted_experts, "claude", **GUESTS)
    (found,) = (await check(check_exposed_experts, coder={"workspace": "gone"}, **GUESTS)).values()
    assert says(found, "failed", "is not a folder")


@pytest.mark.parametrize("isolation", ["owner", "off"])
async def test_a_looser_isolation_for_others_is_a_warning(check, isolation):
    (found,) = (await check(check_exposed_experts, coder={"isolation": isolation}, **GUESTS)).values()
    assert says(found, "warning", f'isolation = "{isolation}"')


async def test_an_attached_agent_that_others_reach_is_a_warning(check):
    (found,) = (await check(check_exposed_experts, allow_users=["ou_lin"], guest_expert="watch")).values()
    assert says(found, "warning", "its own shell")
