"""What a subset says: its settings, its conditions, and the references along which it spreads."""
