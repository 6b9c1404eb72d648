from rules.admin import dictionaries, keys, rulesets

__all__ = ["dictionaries", "keys", "rulesets"]
