"""The text of an error or a warning, with one remedy for Python and one for the command line."""

from typing import Self


class Message(str):
    """What went wrong, and then what to do about it in Python. It keeps the command's remedy too.

    Give it to any exception or to `warn`, as in
    ``raise ValueError(Message("It is too wide.", python="Pass drop.", command="Use --drop."))``.
    It travels in the exception's arguments, so that keeps its type, and pickling keeps both texts.

    To add to a caught error, give that as the cause: formatting it keeps only Python's text.
    """

    on_command_line: str

    def __new__(cls, cause: object, *, python: str = "", command: str = "") -> Self:
        message = super().__new__(cls, f"{cause} {python}" if python else cause)
        said = for_command_line(cause)
        message.on_command_line = f"{said} {command}" if command else said
        return message


def message_of(said: object) -> Message | None:
    """The `Message` that this text, error or warning is or carries."""
    text = said.args[0] if isinstance(said, BaseException) and len(said.args) == 1 else said
    return text if isinstance(text, Message) else None


def for_command_line(said: object) -> str:
    """A text, error or warning, for someone who has only the command's options."""
    message = message_of(said)
    return str(said) if message is None else message.on_command_line


def rescale(cause: str) -> Message:
    """For numbers too large or too small to compute with."""
    command = "Rescale the columns, or do not pass --no-scale."
    return Message(cause, python="Scale X first.", command=command)
