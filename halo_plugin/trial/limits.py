"""The messages for a trial that has gone past one of the case's `limits:`."""

_UNITS = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


def too_much(action: str, limit: int, key: str = "output") -> str:
    """`action` is a verb in the past tense, such as "printed"."""
    return (
        f"The trial {action} more than {_size(limit)}, its {key} limit. "
        f"If it needs that much, raise the limit in case.yaml: `limits: {{{key}: {_size(2 * limit)}}}`."
    )


def _size(count: int) -> str:
    unit, scale = next((pair for pair in _UNITS if count >= pair[1]), ("B", 1))
    return f"{count / scale:.4g} {unit}"
