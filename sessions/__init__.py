"""Sessions, their mailboxes, and the attached and hosted agents that read them. It knows nothing of Feishu."""
