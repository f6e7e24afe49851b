"""The kinds of dataset that a search space describes under `datasets:`, one module a kind."""
