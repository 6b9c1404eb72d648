"""The databases other than PostgreSQL: one path through SQLAlchemy, and a module for what differs in each."""
