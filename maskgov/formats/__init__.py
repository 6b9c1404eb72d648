"""Holds the date formats of the pages, by language."""
