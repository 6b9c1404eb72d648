"""Holds maskgov's commands, and what they share."""
