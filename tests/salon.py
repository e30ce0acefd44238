"""A small task with capacities, and messages for it, for the tests of the assistant's services."""

from helpers import ROOT

SAMPLE_DIRECTORY = ROOT / "tests/data/format-3/assistant"
SALON = SAMPLE_DIRECTORY / "salon.toml"
# Otto has only the appointment B1. A course has no capacity.
BOOK_OTTO = "appointment-inform(stylist=otto, service=shave)"
BOOK_COURSE = "course-inform(name=basics, people=2)"
