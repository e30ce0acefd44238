"""The stochastic user's behaviors and their probabilities."""

from typing import Annotated, TypeAlias

from pydantic import Field

from convlab_bpl.simulation.multi_domain.users.base import User

Probability: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class BehaviorRates(User.Settings):
    """Per-episode probabilities. A sampled behavior occurs in every domain where it applies."""

    # Fitted so that each behavior is as frequent as in MultiWOZ's validation dialogues.
    partial_details: Probability = 0.24
    """The probability that the user informs only some booking slots, and the others on request."""
    changes_mind: Probability = 0.34
    """The probability that the user changes a constraint after an offer, or abandons a name that it
    informed."""
    informs_and_asks: Probability = 0.55
    """The probability that the user informs and requests in the same turn."""
    two_domains: Probability = 0.24
    """The probability that the user starts the next domain in the turn in which it requests or
    books in this one."""
    bare_domain: Probability = 0.21
    """The probability that the user starts a domain by naming it, with no slot."""
    asks_reference: Probability = 0.3
    """The probability that the user requests the reference number of a booking."""
    no_act: Probability = 0.5
    """The probability that the user replies to an offer with no dialogue act, as in "that sounds
    good"."""
    thanks: Probability = 0.11
    """The probability that the user spends a turn on thanks between two domains."""
    dont_care: Probability = 0.24
    """The probability that the user answers one of several requests with "don't care", and ignores
    the others."""
    # The corpus's labels do not identify these.
    one_fact: Probability = 0.2
    """The probability that the user informs at most one slot of a domain per turn."""
    withholds: Probability = 0.2
    """The probability that the user withholds a constraint until it is requested or an offer
    violates it."""
    asks_early: Probability = 0.15
    """The probability that the user makes a request before it has informed all its constraints."""
    goes_back: Probability = 0.15
    """The probability that the user defers a request in one domain until it has finished the later
    domains."""
    alternative: Probability = 0.25
    """The probability that the user requests another entity, or a later or earlier train."""
    changes_booking: Probability = 0.1
    """The probability that the user changes one slot of a booking after it is made."""
    cancels: Probability = 0.1
    """The probability that the user makes a booking that its goal does not contain, and then
    cancels it."""
    corrects: Probability = 0.8
    """The probability that the user corrects a wrongly confirmed value, rather than only negating
    it."""
    impatient: Probability = 0.5
    """The probability that the user ends the dialogue after three consecutive turns without
    progress."""


BEHAVIORS = tuple(BehaviorRates.model_fields)
PARTIAL_DETAILS, CHANGES_MIND, INFORMS_AND_ASKS, TWO_DOMAINS, BARE_DOMAIN = range(5)
ASKS_REFERENCE, NO_ACT, THANKS, SAYS_DONT_CARE, ONE_FACT, WITHHOLDS, ASKS_EARLY = range(5, 12)
GOES_BACK, ALTERNATIVE, CHANGES_BOOKING, CANCELS, CORRECTS, IMPATIENT = range(12, len(BEHAVIORS))
