"""Changes rulesets, and keeps and compares their versions."""
