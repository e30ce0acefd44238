"""Keeps the assistant from repeating a question without end."""

from convlab_bpl.assistant.acts import QUESTION_INTENTS
from convlab_bpl.assistant.confirmation import Transaction
from convlab_bpl.dialogues import Act

# The number of consecutive turns without progress in which one question may be asked.
MAX_QUESTION_COUNT = 3


class QuestionCounter:
    """Counts the consecutive turns that ask the same question without progress."""

    def __init__(self) -> None:
        self._recent_keys: set[str] = set()
        self._count = 0

    def count_turn(self, acts: list[Act], draft: Transaction | None, has_progress: bool) -> int:
        """Record a turn that reads back `draft`, or else asks the questions in `acts`.

        Returns the count, which is 1 for a new question or none.
        """
        keys = {repr(act[1:3]) for act in acts if act[0] in QUESTION_INTENTS}
        keys = {repr(draft)} if draft else keys
        is_repeated = bool(keys & self._recent_keys) and not has_progress
        self._count = 1 + (self._count if is_repeated else 0)
        # The union also catches a policy that alternates between two questions.
        self._recent_keys = keys if has_progress else keys | self._recent_keys
        return self._count
