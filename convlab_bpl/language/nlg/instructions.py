"""Renders a goal as instructions for a human user."""

from collections.abc import Iterator

from convlab_bpl.goals import Goal
from convlab_bpl.language.nlg.phrases import PhraseFormatter
from convlab_bpl.language.nlg.words import format_domain, join_phrases


def iter_instructions(goal: Goal, domain: str, phrases: PhraseFormatter) -> Iterator[str]:
    """Yield the sentences for one `domain` of `goal`."""

    def format_target(values: dict[str, str]) -> str:
        phrase = phrases.format_search(domain, list(values.items()))
        is_any_type = domain == "hotel" and "type" not in values
        return phrase.replace("a hotel", "a hotel or guesthouse", 1) if is_any_type else phrase

    subgoal, booking_slot = goal.to_dict()[domain], phrases.booking_slot
    constraints = subgoal["info"]
    if domain == "taxi" and not booking_slot:
        venues = [f"the {format_domain(d)}" for d in goal.domains[: goal.domains.index(domain)]]
        route = zip(("destination", "departure"), reversed(venues), strict=False)
        constraints = dict(route) | constraints
    yield f"{format_domain(domain).capitalize()}."
    if subgoal.get("fail_info"):
        yield f"First ask for {format_target(subgoal['fail_info'])}."
        yield f"If there is none, ask for {format_target(constraints)}."
    elif constraints or not booking_slot:
        yield f"You want {format_target(constraints)}."
    if slots := [slot for slot in subgoal.get("reqt", ()) if slot != booking_slot]:
        yield f"Find out {join_phrases(phrases.format_request(domain, slot) for slot in slots)}."
    if subgoal.get("book"):
        yield f"Book it {phrases.format_constraints(domain, subgoal['book'].items())}."
    elif booking_slot:
        yield "Book it."
