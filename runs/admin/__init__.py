from runs.admin import jobs, pipelines, registers, runs, tasks, webhooks

__all__ = ["jobs", "pipelines", "registers", "runs", "tasks", "webhooks"]
