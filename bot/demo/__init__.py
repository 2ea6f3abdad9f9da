"""`larkwatch demo`: the real server against the sandbox, with a scripted agent. `environment` sets them up."""
