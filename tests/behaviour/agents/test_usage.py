"""`/usage`, and what each turn is recorded to have used."""


def spending(hosted):
    query = "SELECT input_tokens, output_tokens, cost_micros, currency FROM turn ORDER BY id"
    return [tuple(row.values()) for row in map(dict, hosted.bot.rows(query))]


async def test_a_running_total_is_counted_once_across_sleep_and_a_kill(hosted, clock, mei):
    await hosted.start("coder")
    assert "nothing yet" in await hosted.command(mei, "/usage")
    await hosted.ask(mei, "!usage 1000 20 !cost 0.25")
    await hosted.command(mei, "/stop")
    card = await hosted.begin(mei, "!cost 0.5 !say So far. !hang")
    await hosted.until(lambda: "So far." in card.text)
    await clock.advance(seconds=2)
    await hosted.bot.kill()
    await hosted.bot.start()
    await hosted.ask(mei, "!usage 500 5 !cost 1")
    assert spending(hosted) == [
        (1000, 20, 250_000, "USD"),
        (None, None, 500_000, "USD"),
        (500, 5, 1_000_000, "USD"),
    ]
    report = await hosted.command(mei, "/usage")
    for fact in ("Model: small", "25%", "50,000 of 200,000", "1,500 in, 25 out", "1.75 USD"):
        assert fact in report


async def test_what_a_terminal_spent_is_not_charged_to_a_turn(hosted, mei, tmp_path):
    await hosted.start("coder")
    await hosted.ask(mei, "hello")
    await hosted.bot.stop()
    (history,) = (path for path in (tmp_path / ".acp-agent").iterdir() if not path.suffix)
    history.with_suffix(".cost").write_text("40\n")
    await hosted.bot.start()
    await hosted.ask(mei, "!cost 1")
    await hosted.ask(mei, "!cost 2")
    assert [turn[2] for turn in spending(hosted)] == [None, None, 2_000_000]


async def test_it_says_what_is_not_reported_and_shows_a_guest_no_money(hosted, feishu, mei):
    await hosted.start("coder", private_chats="everyone", guest_expert="coder", coder={"isolation": "off"})
    await hosted.ask(mei, "hello")
    assert (await hosted.command(mei, "/usage")).count("not reported") == 3
    await hosted.ask(lin := feishu.person("Lin"), "!cost 1")
    report = await hosted.command(lin, "/usage")
    assert "25%" in report and "Cost" not in report


async def test_the_built_in_agent_has_its_context_and_tokens(hosted, mei):
    await hosted.start()
    await hosted.ask(mei, "hello")
    ((read, written, cost, _),) = spending(hosted)
    report = await hosted.command(mei, "/usage")
    assert f"{read + written:,} of 64,000" in report and "Cost: not reported" in report and cost is None
