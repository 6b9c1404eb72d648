from runs.admin import jobs, registers, runs, tasks, webhooks

__all__ = ["jobs", "registers", "runs", "tasks", "webhooks"]
