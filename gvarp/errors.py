"""The one exception family. Its messages give the cause and the remedy, and commands print them as they are."""


class GvarpError(Exception):
    """Something that the user can put right."""


class UsageError(GvarpError):
    """The options make no sense; commands exit with 2."""
