from runs.admin import jobs, registers, runs

__all__ = ["jobs", "registers", "runs"]
