"""The one kind of error that users are meant to read."""


class LandmarkError(Exception):
    """Something is wrong with the input. The message is one line that names the cause."""
