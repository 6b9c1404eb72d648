"""Makes the plan of a job or a pipeline from its source as it is now."""
