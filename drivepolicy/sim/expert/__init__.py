"""The privileged driver that makes training data and sets the bar."""
