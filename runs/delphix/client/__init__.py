"""Hands a job's masking to a Delphix engine, as Data Factory's template does, and checks what comes back."""
