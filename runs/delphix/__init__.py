"""Works with a Delphix masking engine, or in place of one."""
