"""The errors that users are meant to read."""


class LandmarkError(Exception):
    """Something is wrong with the input. The message is one line that names the cause."""


class TooLargeError(LandmarkError):
    """The scan covers too much space for this model to search."""


class Cancelled(Exception):
    """Raise this from a `Progress` to stop long work. Nothing is written."""
