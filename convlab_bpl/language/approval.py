"""Classifies the answer to a read-back from its text alone, without an NLU.

A message is an approval only if it consists entirely of known phrases. Any other word may be a
condition or a correction, so it leads to a new read-back.
"""

import re

_YES = (
    r"y|ye+s+|yea+h?|yep|yup|aye|sure(?: thing)?|of course|absolutely|definitely|certainly|"
    r"indeed|affirmative|by all means|(?:i )?(?:confirm|agree|approve|accept)|"
    r"confirmed|agreed|approved|please do|(?:lets |you can )?(?:do (?:it|that|so)|go ahead|"
    r"go for it|proceed)"
)
_POSITIVE = (
    r"(?:all |just |exactly |very )?(?:right|correct|good|great|fine|perfect|ok|okay|lovely|"
    r"excellent|wonderful|brilliant|fantastic|awesome|ideal|spot on)"
)
_ASSENT = (
    r"(?:(?:(?:that|this|it|everything|all) )?(?:all )?(?:is|sounds|looks|seems|would be|"
    rf"will be) |thats |its |thatll be )?{_POSITIVE}(?: (?:to|by|with|for) (?:me|us))?|"
    r"alright|k|okey|cool|exactly|deal|go on|"
    r"(?:(?:that|this|it) )?(?:works|suits (?:me|us))(?: for (?:me|us))?|"
    r"that(?:ll| will) (?:do|work)|thats (?:it|the one)|"
    r"i (?:do|would)(?: like that)?|im sure|i am sure"
)
_COURTESY = (
    r"please|pls|plz|(?:many )?thanks(?: a lot| so much| very much)?|thx|cheers|"
    r"thank you(?: so much| very much)?|and|then|now|oh|ah|well"
)
_FAREWELL = r"(?:good ?)?bye|(?:thats|that is|that will be) (?:all|everything)"
_VERBS = {
    "book": r"book|reserve|order|confirm|(?:ill|i will|well|we will) take",
    "change": r"book|rebook|change|move|switch|update|replace|confirm",
    "cancel": r"cancel|confirm",
}
_NO = (
    r"n|no+|nope|nah|negative|(?:better |rather |i would rather )?not(?: yet| now| really)?|"
    r"never ?mind|stop|wait|hold on|(?:forget|leave|keep|skip) (?:about )?(?:it|that)"
    r"(?: as it is)?|(?:thats |that is )?(?:wrong|not right|incorrect)|"
    r"i(?:ve| have)? changed my mind|"
    r"(?:dont|do not)(?: (?:book|change|cancel|order|do)(?: (?:it|that|anything))?)?(?: yet)?"
)
# A question mark, a digit or an emoji can reverse the meaning, and normalization drops symbols.
_PLAIN_TEXT = re.compile(r"[a-zA-Z\s,.!;'\u2019\u2013\u2014-]+")


def is_approval(text: str, action: str, domain: str) -> bool:
    """Return whether `text` is an unconditional yes to `action` (book, change or cancel)."""
    noun = re.escape(_normalize_text(domain))
    target = (
        rf"it|that(?: one)?|this(?: one)?|them|(?:the|my|our|that) (?:{noun}(?: booking)?|"
        r"booking|reservation|order|change|cancellation|table|room|tickets?)"
    )
    command = (
        r"(?:you can |lets |i (?:want|would like) (?:you )?to )?"
        rf"(?:{_VERBS[action]})(?: (?:{target}))?(?: for (?:me|us))?"
    )
    if action != "cancel":
        command += "|make the (?:booking|reservation|change)"
    explicit, words = f"{_YES}|{command}", _normalize_text(text)
    # "OK, bye" can be a refusal, so a farewell requires an explicit yes.
    return bool(_PLAIN_TEXT.fullmatch(text)) and (
        _match_phrases(words, f"{explicit}|{_ASSENT}", _COURTESY)
        or _match_phrases(words, explicit, f"{_ASSENT}|{_COURTESY}|{_FAREWELL}")
    )


def is_refusal(text: str) -> bool:
    """Return whether `text` is a no without further content."""
    return _match_phrases(_normalize_text(text), _NO, f"{_COURTESY}|actually|sorry")


def has_leading_yes(text: str) -> bool:
    """Return whether `text` begins with a yes, regardless of what follows."""
    return bool(re.match(rf"(?:{_YES}|{_ASSENT})\b", _normalize_text(text)))


def has_farewell(text: str) -> bool:
    """Return whether `text` contains a goodbye."""
    return bool(re.search(rf"\b(?:{_FAREWELL})\b", _normalize_text(text)))


def _normalize_text(text: str) -> str:
    """Return the words of `text` in lower case, without apostrophes."""
    text = re.sub(r"['\u2019]d\b", " would", text.lower())
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"['\u2019]", "", text)))


def _match_phrases(words: str, required: str, optional: str) -> bool:
    """Return whether `words` has only phrases of the two patterns, and one of `required`."""
    # Dynamic programming over token offsets, since one nested pattern backtracks exponentially.
    tokens = words.split()
    has_required = {0: False}
    for end in range(1, len(tokens) + 1):
        for start in list(has_required):
            phrase = " ".join(tokens[start:end])
            is_required = bool(re.fullmatch(required, phrase))
            if is_required or re.fullmatch(optional, phrase):
                has_required[end] = has_required.get(end) or has_required[start] or is_required
    return has_required.get(len(tokens), False)
