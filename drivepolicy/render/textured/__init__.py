"""The rich look: the same world with scenery, weather and the faults of a real camera."""
