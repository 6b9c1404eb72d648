"""Checks a policy file against a database's structure, with no installation, and adds the rules that it lacks."""
