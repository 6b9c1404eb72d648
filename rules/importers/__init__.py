"""Draft rulesets from the files of other products."""
