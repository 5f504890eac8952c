"""The vocabulary that all packages share: scenes, maps, observations, plans and planners."""
