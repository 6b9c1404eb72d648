"""What a Celery worker does for a stream: follows its source, and watches for stalls."""
