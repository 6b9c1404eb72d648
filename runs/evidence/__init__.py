"""Makes, exports and verifies the signed record of a run."""
