"""`larkwatch setup`: creates an app or connects an existing one, writes config.toml, and greets the owner."""
