"""A Celery worker follows a stream's source, and watches the stream for stalls."""
