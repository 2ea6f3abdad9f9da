"""Work that starts without a person's message: schedules, gates, jobs and hooks."""
