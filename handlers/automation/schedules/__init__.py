"""Schedules, reminders and checkbacks: their tools, their fires and their runs."""
