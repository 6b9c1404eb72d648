"""Drafts a subset that starts from the table of people, and keeps what the application needs besides."""
