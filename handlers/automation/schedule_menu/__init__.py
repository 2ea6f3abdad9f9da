"""The `/schedules` card, with which people manage schedules without an agent."""
