"""What people see of a hosted turn: its card, its requests for permission, Stop and Retry."""
