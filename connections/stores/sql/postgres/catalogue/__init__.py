"""Reads what a PostgreSQL database defines: its tables, constraints and other objects."""
