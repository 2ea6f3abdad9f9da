"""What this package adds to the bot. `bot.wiring` lists these features."""

from handlers.base.feature import Feature
from handlers.delivery import chat_sender, connection_sender

CHATS = Feature(senders={"chat": chat_sender.CHAT_SENDER})

CONNECTIONS = Feature(senders={"connection": connection_sender.CONNECTION_SENDER})
