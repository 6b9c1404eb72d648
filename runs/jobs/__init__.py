"""Changes to jobs and pipelines, and the values of their parameters."""
