"""Jobs that copy once, and then follow their source's changes."""
