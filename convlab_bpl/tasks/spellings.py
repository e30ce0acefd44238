"""The spellings of a task file's values."""

from collections.abc import Iterator, Mapping

from convlab_bpl.goals import ABSENT, Vocabulary


class Spellings(Mapping[str, str]):
    """A view of a vocabulary: maps a normalized value to its first spelling, if that differs."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def __getitem__(self, key: str) -> str:
        spelling = self._vocabulary.id_to_value[self._vocabulary.get(key, ABSENT)]
        if spelling == key or self._vocabulary.normalize(spelling) != key:
            raise KeyError(key)
        return spelling

    def __iter__(self) -> Iterator[str]:
        keys = dict.fromkeys(map(self._vocabulary.normalize, self._vocabulary.id_to_value))
        return (key for key in keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
