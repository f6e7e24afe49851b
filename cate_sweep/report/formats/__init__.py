"""One module a format. Each keeps users' names as text."""
