"""What a job and its plan say when a Delphix engine does the masking."""
