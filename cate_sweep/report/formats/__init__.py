"""Renders a summary, with one module for each format. Each escapes users' names, so that they stay text."""
