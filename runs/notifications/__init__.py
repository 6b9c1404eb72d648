"""Tells people and webhooks what has happened. No message holds a value from a source."""
