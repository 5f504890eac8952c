"""Baselines, learned planners, and loading any planner by name."""
