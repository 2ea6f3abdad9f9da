"""What the owner uses to run the bot: the menu, status, `why`, activity lists and upkeep."""
