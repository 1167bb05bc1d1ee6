"""Keeping users' text harmless where it is printed."""


def plain(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
