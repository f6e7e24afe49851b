"""SEED, SEED-IV and SEED-V feature files."""
