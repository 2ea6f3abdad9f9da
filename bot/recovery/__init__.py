"""Protects the database: backup, restore, and the checks for loss and damage."""
