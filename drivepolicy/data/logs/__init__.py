"""The one path from timed poses and images to scenes, shared by the converters of raw logs."""
