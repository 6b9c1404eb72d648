"""The REST resources for rules, dictionaries and keys."""
