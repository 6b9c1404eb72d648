"""A Celery worker claims a run, supervises it, and settles it after a crash."""
