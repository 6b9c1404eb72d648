"""The engine carries out a plan between two stores. It knows nothing of Django, Celery or any one store."""
