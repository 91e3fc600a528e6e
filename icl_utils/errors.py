"""The one kind of error that is shown to users without a traceback."""

from icl_utils.addresses import redacted_text


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and the fix."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redacted_text(message))

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of the stack.
        return [f"Error: {self}"]
