"""Managing the bot from Feishu: `/menu`, a group's settings, and the commands that watch or open a group."""
