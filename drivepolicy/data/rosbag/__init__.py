"""ROS 1, ROS 2 and MCAP recordings, read without ROS."""
