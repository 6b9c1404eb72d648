"""Tasks: jobs with saved values, and their schedules."""
