"""The database: its models, migrations, backends and writer, and the repositories that own tables."""
