"""Drafts rulesets and templates from the files of other products."""
