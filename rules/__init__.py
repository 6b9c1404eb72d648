"""Rulesets, masking keys, and how rules apply to a catalogue."""
