"""BCI Competition IV, datasets 2a and 2b."""
