"""The path policy of a case: send each use of a `state:` path to the trial's private copy."""

from collections.abc import Mapping

from halo_plugin.isolation.files import SQLITE_SIDE_FILES, Access, PathPolicy, is_within


class PrivateCopies(PathPolicy):
    def __init__(self, copies: Mapping[str, str]) -> None:
        """`copies` maps each real path, in each spelling, to its copy."""
        self._copies = dict(copies)

    def redirect(self, path: str, access: Access) -> str | None:
        if access is Access.ENTER:
            return None  # The working folder keeps its real name, which may go into a prompt.
        for real, copy in self._copies.items():
            is_side_file = any(path == real + suffix for suffix in SQLITE_SIDE_FILES)
            if is_within(path, real) or is_side_file:
                return copy + path[len(real) :]
        return None
