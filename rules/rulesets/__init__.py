"""Changes to rulesets, and their versions."""
