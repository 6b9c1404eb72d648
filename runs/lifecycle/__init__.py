"""Makes every change of a run's state, from its request to its end."""
