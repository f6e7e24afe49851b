"""Plans a search space's trials, shares their stages, and runs them in packs through Ray Tune."""
