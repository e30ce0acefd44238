"""The sentence of each system intent that needs no logic, and the order of a turn's sentences."""

# Fields: {domain} is its noun, {slot} and {value} enumerate those of the acts, {constraints} are
# the acts as modifiers, and {entity} is one booking. A repeated slot starts another booking.
NOTICES = {
    "greet": "Hello. How can I help you?",
    "greeting": "Hello.",
    "bye": "Goodbye.",
    "closing": "Goodbye.",
    "thank": "Thank you.",
    "thanks": "Thank you.",
    "welcome": "You are welcome.",
    "agree": "All right.",
    "reqmore": "What else can I do for you?",
    "confirm_question": "Could you say that again?",
    "confirm_answer": "All right. What else?",
    "nobook": "Sorry, that cannot be booked.",
    "offerbook": "Shall I book it?",
    "select": "Which would you like?",
    "book": "I have booked {entity}",
    "keep": "Your booking of {entity} still stands",
    "replace": "You have booked {entity}",
    "confirm_book": "Shall I book {entity}?",
    "confirm_change": "Shall I replace that booking with {entity}?",
    "confirm_cancel": "Shall I cancel your booking of {entity}?",
    "cancel": "Your {domain} booking is cancelled.",
    "unbooked": "You have no {domain} booking in this conversation.",
    "not_booked": "I have not made the {domain} booking.",
    "not_bookable": "Sorry, I cannot book any {domain} here.",
    "not_ordered": "The car and its phone number are known once the {domain} is booked.",
    "required": "I cannot arrange the {domain} without the {slot}",
    "not_understood": "Sorry, I did not understand that.",
    "needs_yes": 'I can go ahead only after a plain "yes".',
    "can_skip": 'If you cannot say, type "never mind".',
    "cannot_apply": "I cannot search for {search}, so I have left that out.",
    "needs_one_value": "I cannot apply that to the {slot}, because I need one exact value.",
    "unsupported": 'Sorry, I cannot help with "{value}".',
    "full": "Sorry, every {domain} {constraints} is fully booked.",
    "refused": "Sorry, I cannot book {entity}.",
    "refused_cancel": "Sorry, I cannot cancel your booking of {entity}.",
    "reason": "{value}",
    "backend_error": "Sorry, I cannot reach the booking system. Please try again later.",
    "outcome_unknown": (
        "The booking system has not confirmed that request, so I do not know whether it went "
        "through. It is safe to try again: it will not be done twice."
    ),
    "unresolved": (
        "I do not know whether your earlier {domain} request went through. "
        "To find out, ask me about your {domain} booking."
    ),
    "unknown_reference": "I can find no booking with the reference {value}.",
    "needs_reference": "For an earlier booking, please give me its reference.",
    "which_booking": "Which of these shall I cancel?",
    "can_keep_both": 'For a second booking instead of a change, say "keep both".',
    "can_cancel": 'To cancel a booking, say "cancel the {domain}".',
    "forgot_domain": "I have dropped the {domain} search.",
    "forgot_slot": "I have dropped the {slot}.",
    "no_such_offer": "Sorry, I have made no such offer.",
    "more_options": "Ask for more options to see others.",
    "more_values": "The list has {value} more: ask for more options.",
    "no_values": "I have no list to choose the {slot} from.",
    "cannot_list": "I cannot list entries here, but you can ask for the options of one detail.",
    "example": 'For example, say "I am looking for {search}".',
    "commands": "You can also ask for the options, or go back to an earlier offer.",
    "booking_commands": "With its reference, you can change or cancel a booking later.",
    "handoff": "I am an automated assistant, and there is no person here to pass you to.",
    "turn_limit": "This conversation has reached its turn limit.",
}
# The position of an intent's sentences in a turn. The default is 0.
INTENT_ORDER = {
    **dict.fromkeys(("not_understood", "unsupported", "cannot_apply", "needs_one_value"), -1),
    **dict.fromkeys(("inform", "option", "values", "more_options", "more_values"), 1),
    **dict.fromkeys(("keep", "not_booked", "unresolved", "required", "can_cancel"), 2),
    **dict.fromkeys(("request", "unclear", "select", "offerbook", "reqmore", "bye"), 3),
    **dict.fromkeys(("which_booking", "needs_reference", "needs_yes", "can_keep_both"), 3),
    **dict.fromkeys(("can_skip", "replace", "confirm_book", "confirm_cancel"), 4),
    "confirm_change": 5,
}
