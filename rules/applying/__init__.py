"""Applies treatments to a batch of rows, and searches the result for leaks."""
