"""Text for a terminal."""


def one_line(text: object) -> str:
    """Control characters are spelled out, since a name or a server's words may hold any."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(str(text).split()))
