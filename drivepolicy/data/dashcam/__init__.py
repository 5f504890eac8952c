"""A single video that was never converted: its camera, and how that moved."""
