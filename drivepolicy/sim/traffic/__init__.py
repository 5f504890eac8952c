"""Other road users: who they are, how they move, and who gives way."""
