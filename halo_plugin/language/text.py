"""Make any string safe to encode."""


def valid_text(text: str) -> str:
    """Replace each half of a surrogate pair with `?`. JSON can carry such a half, but UTF-8 cannot."""
    return text.encode(errors="replace").decode()
