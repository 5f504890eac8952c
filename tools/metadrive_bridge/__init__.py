"""Joins `Pilot` to the MetaDrive simulator. See docs/metadrive.md."""
