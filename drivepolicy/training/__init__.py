"""The Lightning module, the data module and the fit command."""
