"""Holds rulesets and masking keys, and works out how rules apply to a source's tables."""
