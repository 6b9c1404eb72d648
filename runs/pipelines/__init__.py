"""Several jobs under one approval, of which all publish or none."""
