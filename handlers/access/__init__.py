"""Who may do what, and where: people, groups, a caller's rights and the owner's consent."""
