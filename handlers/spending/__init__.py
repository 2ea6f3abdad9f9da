"""What people, groups and schedules have spent, and the daily allowance of guests."""
