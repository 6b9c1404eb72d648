from runs.admin import jobs, runs

__all__ = ["jobs", "runs"]
