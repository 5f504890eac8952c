"""Poses, polylines, boxes and camera rigs."""
