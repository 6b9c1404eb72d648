"""Excel workbooks, in which each sheet is a table."""
