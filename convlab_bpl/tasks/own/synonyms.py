"""Resolves the `synonyms` of a task file to its domains, slots and values."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from convlab_bpl.errors import InputError
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.tasks.base import Synonym
from convlab_bpl.tasks.own.file import TaskFile
from convlab_bpl.tasks.own.settings import NAME
from convlab_bpl.tasks.own.suggestions import format_suggestion


def resolve_synonyms(
    file: TaskFile, iter_known_values: Callable[[], Iterable[tuple[str, str, str]]]
) -> tuple[Synonym, ...]:
    """Return a synonym for each thing that a key names. A link column shares its parent's."""
    if not any(domain.synonyms for domain in file.domains.values()):
        return ()
    values: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for name, slot, value in iter_known_values():
        values[name][slot][normalize_text(value)] = value
    synonyms: list[Synonym] = []
    for name, domain in file.domains.items():
        for key, phrases in domain.synonyms.items():
            for target in _find_targets(file, name, key, values[name]):
                synonyms += [Synonym(normalize_text(phrase), *target) for phrase in phrases]
    synonyms += [
        Synonym(phrase, name, column, value)
        for phrase, parent, slot, value in synonyms
        for name, domain in file.domains.items()
        for column in domain.links
        if domain.links[column] == parent and (slot == NAME) == bool(value) and slot in ("", NAME)
    ]
    meanings: dict[tuple[str, ...], str] = {}
    for phrase, name, slot, value in (synonym for synonym in synonyms if synonym.value):
        meaning = meanings.setdefault((phrase, name, slot), values[name][slot].get(phrase, value))
        if meaning != value:
            raise InputError(
                f"{file.path}: domains.{name}.synonyms: {phrase!r} would mean both {meaning!r} "
                f"and {value!r} in {slot!r}"
            )
    return tuple(dict.fromkeys(synonyms))


def _find_targets(
    file: TaskFile, name: str, key: str, values: dict[str, dict[str, str]]
) -> list[tuple[str, str, str]]:
    """Return each (domain, slot, value) that `key` names, with empty strings as in `Synonym`."""
    domain, text = file.domains[name], normalize_text(key)
    slots = (
        {name: ""},
        {domain.name: NAME},
        {s: s for s in (NAME, *domain.columns, *domain.details)},
    )
    targets = [
        (name, slot, "")
        for slot_by_label in slots
        for label, slot in slot_by_label.items()
        if normalize_slot_name(label) == normalize_slot_name(key)
    ]
    targets += [(name, slot, column[text]) for slot, column in values.items() if text in column]
    if not targets:
        labels = [label for mapping in slots for label in mapping]
        labels += [value for column in values.values() for value in column.values()]
        raise InputError(
            f"{file.path}: domains.{name}.synonyms: the key {key!r} must be the domain, a column, "
            f"or a value of a constraint or of details.{format_suggestion(key, labels)}"
        )
    return targets
