"""Holds the formats for English."""
