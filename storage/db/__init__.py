"""Access to the database: opening and migrating it, the one writer, raw SQL, and signals after a commit."""
