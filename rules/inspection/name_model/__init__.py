"""The optional model that finds names and places in text."""
