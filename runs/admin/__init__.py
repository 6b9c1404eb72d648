"""Registers the pages of jobs, runs and what comes of them."""

from runs.admin import jobs, pipelines, registers, runs, tasks, webhooks

__all__ = ["jobs", "pipelines", "registers", "runs", "tasks", "webhooks"]
