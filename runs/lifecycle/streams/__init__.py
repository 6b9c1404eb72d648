"""Starts, pauses, resumes and ends streams."""
