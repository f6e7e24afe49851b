"""Tells how far a sweep is, from its folder alone. It takes no lock and writes nothing."""
