"""Deep Dyna-Q (DDQ)."""
