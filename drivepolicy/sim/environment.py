"""Importing this registers `Driving-v0` with Gymnasium."""

import gymnasium

gymnasium.register("Driving-v0", "drivepolicy.evaluation.environment:DrivingEnv")
