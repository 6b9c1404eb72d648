"""Manages inspection templates, and the optional model for names."""
