"""What every feature builds on: services, the receiver, the router, commands and notices."""
