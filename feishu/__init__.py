"""Access to Feishu: event models, crypto, long connection, REST client and message content."""
