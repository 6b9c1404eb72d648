"""Describes, for a job and its plan, the handover of masking to a Delphix engine."""
