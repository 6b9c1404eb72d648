"""Answers the calls that pipelines and scripts make to an engine."""
