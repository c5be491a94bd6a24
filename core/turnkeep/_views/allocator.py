"""Shares out the room of a view, for a fold and for a view that is over its limit."""

CUT_SHARE = 0.7
"""What a system message, pins or a request that can never fit keep, beside the work on them."""


class Room:
    """Room that the parts of a view take in their order of need."""

    def __init__(self, size: int) -> None:
        self.left = size

    def fits(self, size: int, *, sparing: int = 0) -> bool:
        return size + sparing <= self.left

    def take(
        self, size: int, *, least: int = 0, sparing: int = 0, if_cut: int | None = None
    ) -> int:
        """Take room for a part, and return how much it got.

        Args:
            size: What the part takes whole.
            least: What it takes when it is cut as far as it can be. It always gets this.
            sparing: What the later parts need at least.
            if_cut: What it leaves them if it has to be cut anyway. By default it keeps `CUT_SHARE`.
        """
        if not self.fits(size, sparing=sparing):
            if_cut = int((1 - CUT_SHARE) * self.left) if if_cut is None else if_cut
            size = max(least, self.left - max(sparing, if_cut))
        self.left -= size
        return size
