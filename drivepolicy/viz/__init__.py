"""Pictures, videos, tables and the report."""
