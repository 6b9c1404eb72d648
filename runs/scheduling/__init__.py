"""A task is a job with saved values, and may have a schedule."""
