"""Letting people in through `/menu`, as the owner or an admin does."""

import asyncio

from tests.support.hosting import REAL_SECONDS
from tests.support.idle import idle


async def open_invitation(menu):
    """Types `/menu`, presses **Let people in**, and returns the card once it shows the form."""
    card = await menu.open("Let people in")
    await form_on(menu, card)
    return card


async def form_on(menu, card):
    """Waits for the form, which follows a look at the bot's groups and a check of the experts in a thread."""
    async with asyncio.timeout(REAL_SECONDS):
        await menu.owner._tenant.until(lambda: "Refresh" in card.buttons and "Back" in card.buttons)
    await idle()


async def let_in(menu, *, people=(), groups=(), experts=None):
    """Lets in people, who must share a group with the bot, and whole groups. Returns how many actions that took.

    Typing `/menu`, each button and each field that is filled in count as one.
    """
    fields = {
        "People": [person.open_id for person in people],
        "Everyone in these groups": [group.id for group in groups],
        "Experts": experts,
    }
    answers = {caption: value for caption, value in fields.items() if value}
    card = await open_invitation(menu)
    result = await menu.press(card, "Let them in", answers)
    assert result.toast_type == "success", card.text
    return 3 + len(answers)
