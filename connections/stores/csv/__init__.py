"""A folder of CSV files, in which each file is a table."""
