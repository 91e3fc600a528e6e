"""The one kind of error that is shown to users without a traceback."""


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of the stack.
        return [f"Error: {self}"]
