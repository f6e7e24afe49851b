"""Users' own recordings and feature tables."""
