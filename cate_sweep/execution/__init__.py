"""Groups stage runs into packs, trains the packs with an executor, and stores what comes back."""
