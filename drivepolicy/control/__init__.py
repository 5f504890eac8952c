"""From a plan to motion: plan execution, the tracker and the bicycle model."""
