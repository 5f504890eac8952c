"""Pure scoring functions, open and closed loop."""
