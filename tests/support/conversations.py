"""The cards of `/cd` and `/sessions`, as a person uses them."""

import json


async def card_of(hosted, person, command, **where):
    """Type a command, and return its card once that has stopped waiting for the agent."""
    await hosted.clock.advance(seconds=1)
    card = await hosted.card_for(await person.says(command, **where))
    await hosted.until(lambda: "Asking the agent" not in card.text)
    return card


async def press(hosted, person, card, label, *, beside, seen=None):
    """Press the button in the row that has these words."""
    await hosted.clock.advance(seconds=2)  # Sooner would be a double click.
    seen = seen or card.card
    rows = (row for row in seen["body"]["elements"] if row["tag"] == "column_set")
    (row,) = [row for row in rows if beside in json.dumps(row, ensure_ascii=False)]
    return await person.clicks(card, label, seen=seen | {"body": {"elements": [row]}})
