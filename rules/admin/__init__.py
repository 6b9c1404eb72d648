from rules.admin import dictionaries, inventory, keys, rulesets, templates

__all__ = ["dictionaries", "inventory", "keys", "rulesets", "templates"]
