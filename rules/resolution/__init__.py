"""Matches written rules to a source's tables, and gives each column its treatment."""
