"""DEAP, DREAMER and FACED, the emotion corpora outside the SEED family."""
