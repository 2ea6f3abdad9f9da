"""The owner's Feishu authorisation (OAuth): asking for it, storing its tokens and refreshing them."""
