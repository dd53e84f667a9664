"""What the rows of all reports share."""

from exporter.core.points import EMPTY_TAG

Cell = str | int | float | bool | None

HIDDEN = "(hidden)"  # for users whose names are not stored
NONE = EMPTY_TAG
