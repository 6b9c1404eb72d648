"""Working with, or in place of, a Delphix masking engine."""
