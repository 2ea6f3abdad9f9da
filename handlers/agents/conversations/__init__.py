"""Moving between conversations and folders: `/cd`, `/sessions` and `/resume`."""
