"""What py123d has converted: logs of nuPlan, Waymo and others, and OpenDRIVE maps."""
