"""What a Celery worker does with a run: claims it, supervises it, and settles it after a crash."""
