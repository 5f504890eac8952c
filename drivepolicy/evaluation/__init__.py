"""Running a planner over a dataset or a suite of episodes."""
