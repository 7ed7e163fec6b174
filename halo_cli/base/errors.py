"""The two ways in which a command ends early. Both are shown without a traceback."""


class BadInput(Exception):
    """The user gave something wrong: exit status 2. The message says where, what, and what to do."""


class Stopped(Exception):
    """The work cannot go on, as with a bad key, a spent budget or a full disk: exit status 1."""
