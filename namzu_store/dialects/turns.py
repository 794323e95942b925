"""How a row of messages groups into turns."""


class TurnGrouper:
    """A prompt starts a turn, but the first one joins whatever came before it.

    With `prompted`, the messages go on from a conversation that has had its first prompt.
    """

    def __init__(self, *, prompted: bool = False) -> None:
        self.prompted = prompted

    def starts_turn(self, is_prompt: bool) -> bool:
        """Call once for each message, in order."""
        starts, self.prompted = is_prompt and self.prompted, self.prompted or is_prompt
        return starts
