"""Change data capture: what every source of changes, and every target that is kept current, has in common."""
