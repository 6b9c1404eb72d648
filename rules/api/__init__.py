"""Holds the REST resources for rulesets, inventories, templates, dictionaries and keys."""
