"""Encoders, heads, the waypoint codec, the policy and its file."""
