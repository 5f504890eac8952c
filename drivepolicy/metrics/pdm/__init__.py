"""NAVSIM's PDMS and EPDMS. docs/pdms.md gives the terms, and says where ours differ."""
