"""Changes to training samples that leave their labels true."""
