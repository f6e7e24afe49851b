"""Counts and users' text, as messages show them."""


def counted(number: int, noun: str) -> str:
    """Returns a phrase such as "1 trial" or "1,200 trials"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def escaped(line: str) -> str:
    """Returns a line with its control characters escaped, so that a user's text cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)


def escaped_lines(text: str) -> str:
    """Returns a text with the control characters in each of its lines escaped."""
    return "\n".join(map(escaped, text.split("\n")))
