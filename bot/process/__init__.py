"""The server as a process: its lock, its log, and starting and stopping it. Light to import, for the proxy."""
