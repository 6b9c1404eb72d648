"""Registers the admin pages of the rules app."""

from rules.admin import dictionaries, inventory, keys, rulesets, templates

__all__ = ["dictionaries", "inventory", "keys", "rulesets", "templates"]
