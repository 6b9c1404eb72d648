"""Delimited text, as people save it or as the address declares it."""
