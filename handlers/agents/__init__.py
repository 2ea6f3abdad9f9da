"""What agents are given and what people see of them: the watch tool, hosted sessions, answers and tasks."""
