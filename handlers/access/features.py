"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.access.consent import DecideConsent
from handlers.access import consent
from handlers.base.clicks import owner_only, unless_double_click
from handlers.base.feature import Feature

CONSENT = Feature(clicks={DecideConsent: unless_double_click(owner_only(consent.on_decided))})
