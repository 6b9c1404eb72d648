"""Serves jobs, runs and what comes of them over REST."""
