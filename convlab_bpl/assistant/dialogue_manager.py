"""Answers user acts: routes them to the policy, and its bookings through the confirmation rule."""

from collections.abc import Iterable

from convlab_bpl.assistant.acts import (
    FACT_INTENTS,
    PROMPT_INTENTS,
    QUESTION_INTENTS,
    UNCONSTRAINED_VALUES,
    get_domains,
    has_value,
    make_act,
)
from convlab_bpl.assistant.backends import BookingBackend
from convlab_bpl.assistant.booking_lookup import BookingLookup
from convlab_bpl.assistant.confirmation import BookingLedger, Transaction
from convlab_bpl.assistant.drafts import DraftQueue
from convlab_bpl.assistant.multi_domain_session import MultiDomainSession
from convlab_bpl.assistant.policy_session import PolicySession
from convlab_bpl.assistant.questions import MAX_QUESTION_COUNT, QuestionCounter
from convlab_bpl.assistant.single_domain_session import SingleDomainSession
from convlab_bpl.assistant.steering import SteeringHandler
from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import Context
from convlab_bpl.language.nlu.base import DOMAIN_INTENTS
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain

_COURTESY_REPLIES = {"greet": "greet", "thank": "welcome", "affirm": "agree", "negate": "agree"}
_CLARIFICATION_INTENTS = ("unclear", "which_booking", "needs_one_value")
# Their text is a question or contradicts a read-back.
_CONFLICTING_INTENTS = ("greet", "bye", "thanks", "confirm_answer", "deny", "nobook")
# A message with one of these is no failed attempt to answer a question.
_PROGRESS_INTENTS = ("request", "reqalts", "options", "select", "forget", "help", "repeat")


class DialogueManager:
    """The act-level logic of one conversation. `remaining_turns` counts policy calls."""

    def __init__(
        self, task: Task, actor: Actor, max_turns: int, backend: BookingBackend, session_id: str
    ) -> None:
        self.ledger = BookingLedger(backend, session_id, task.ontology.domains)
        self.remaining_turns, self.ended = max_turns, False
        self.context, self._domains = Context(task, self.ledger.selected), task.ontology.domains
        self._policy: PolicySession = (
            MultiDomainSession(task, actor, self.context, backend)
            if isinstance(task, MultiDomain)
            else SingleDomainSession(task, actor, self.context)
        )
        self._queue = DraftQueue(self.ledger, self._policy)
        self._lookup = BookingLookup(self.ledger, self._queue, self._policy)
        self._steering = SteeringHandler(self._domains, self.context, self._policy, self._queue)
        self._question_counter = QuestionCounter()
        self._deferred_questions: list[Act] = []
        # The last turn without its read-back, which is added anew to each turn.
        self._last_acts = [make_act("greet")]

    def process_turn(self, user_acts: list[Act], is_approved: bool) -> list[Act]:
        """Return the system acts. `is_approved` is whether the message is a yes to `pending`."""
        context, queue, intents = self.context, self._queue, {act[0] for act in user_acts}
        previous_values, previous_pending = self._get_values(), self.ledger.pending
        self.ended = {"bye"} <= intents <= {"bye", "thanks", *_COURTESY_REPLIES}
        if acts := queue.resolve_pending(is_approved):
            acts += self._pop_deferred_questions()
        elif not user_acts:
            questions = [act for act in context.system_acts if act[0] in QUESTION_INTENTS]
            acts = [make_act("not_understood"), *questions]
        elif intents == {"repeat"}:
            acts = list(self._last_acts)
        elif not self.ended:
            acts = self._answer_message(user_acts)
        if self.ended:
            context.deferred_acts = []
            acts = [act for act in acts if act[0] not in PROMPT_INTENTS]
            acts += [*queue.discard_drafts(queue.drafts), make_act("bye")]
        has_progress = is_approved or previous_values != self._get_values()
        has_progress |= not intents.isdisjoint(_PROGRESS_INTENTS)
        acts = self._last_acts = self._limit_questions(acts, has_progress)
        acts = self._add_read_back(acts, user_acts)
        is_repeated = previous_pending is not None and previous_pending == self.ledger.pending
        if is_repeated and not is_approved and (not user_acts or "affirm" in intents):
            acts.append(make_act("needs_yes"))
        context.system_acts = self._policy.add_offer_slots(acts) or [make_act("reqmore")]
        return context.system_acts

    def load_state(self, bookings: Iterable[Booking], pending: Transaction | None) -> None:
        """Overwrite the result of a replayed turn with the bookings that the user was shown."""
        self._queue.load_state(bookings, pending)

    def _get_values(self) -> set[tuple[str, str, str]]:
        return {
            (domain, slot, value)
            for domain, values in self.context.constraints.items()
            for slot, value in values.items()
            if value not in UNCONSTRAINED_VALUES
        }

    def _answer_message(self, user_acts: list[Act]) -> list[Act]:
        """Answer a message that is neither an approval nor a goodbye."""
        context = self.context
        user_acts, acts = self._lookup.resolve_reference(user_acts, context.system_acts)
        # A message that adds nothing to the deferred acts did not answer their question.
        acts += [make_act("not_understood")] * (
            bool(user_acts) and user_acts == context.deferred_acts
        )
        if not context.queue_unclear_turn(user_acts):
            return acts + self._route_acts(list(map(self._resolve_act, user_acts)))
        general_acts = [act for act in user_acts if act[1] == "general"]
        return acts + self._steering.answer_acts(general_acts)[1] + context.system_acts

    def _route_acts(self, user_acts: list[Act]) -> list[Act]:
        """Pass each act to the component that answers it, and last to the policy."""
        context, queue, had_drafts = self.context, self._queue, bool(self._queue.drafts)
        if domains := [act[1] for act in user_acts if act[1] not in ("general", context.domain)]:
            # After "is the hotel booked?", "cancel it" is about the hotel.
            context.domain, context.requested_slots = domains[-1], []
        refused = queue.find_refused_domains(user_acts)
        acts = queue.discard_drafts(
            d for d in queue.find_abandoned_domains(user_acts) if d not in refused
        )
        # "Cancel it" refuses a read-back. Without one or a booking, it is about an earlier session.
        consumed = [d for d in refused if queue.drafts.get(d) or self.ledger.get_bookings(d)]
        user_acts = [
            a for a in user_acts if a[1] not in consumed or a[0] not in ("status", "cancel")
        ]
        user_acts, lookup_acts = self._lookup.answer_lookups(user_acts, context.system_acts)
        user_acts, steering_acts = self._steering.answer_acts(user_acts)
        policy_acts, notices = self._validate_acts(user_acts, had_drafts)
        acts += lookup_acts + steering_acts + notices
        if policy_acts and not self.remaining_turns:
            return [*acts, *queue.discard_drafts(queue.drafts), make_act("turn_limit")]
        has_question = any(act[0] in QUESTION_INTENTS for act in acts)
        if policy_acts:
            replies = self._run_policy(policy_acts, refused)
            acts += [act for act in replies if not (has_question and act[0] in PROMPT_INTENTS)]
            if any(act[0] in ("request", "nooffer", "full") for act in replies):
                # A bare yes or no has not settled anything.
                acts = [act for act in acts if act[0] != "agree"]
        if has_question:
            context.track_system_turn(acts)
        if refused:
            acts = [act for act in acts if act[0] not in PROMPT_INTENTS or act[1] not in refused]
            discard_acts, context.requested_slots = queue.discard_drafts(refused), []
            acts += [a for a in discard_acts if make_act("unbooked", a[1]) not in acts]
            if not (policy_acts or lookup_acts):
                acts += self._pop_deferred_questions() or [make_act("reqmore")]
        return acts

    def _validate_acts(self, user_acts: list[Act], had_drafts: bool) -> tuple[list[Act], list[Act]]:
        """Return the acts for the policy, and the replies to courtesies and to invalid acts."""
        policy_acts: list[Act] = []
        acts = []
        for act in user_acts:
            intent, domain = act[:2]
            if intent in _COURTESY_REPLIES and not (had_drafts and intent in ("affirm", "negate")):
                acts.append(make_act(_COURTESY_REPLIES[intent]))
            if intent in DOMAIN_INTENTS and domain == "general":
                acts.append(make_act("reqmore"))
            elif intent == "book" and not self._policy.find_booking_domain(domain):
                acts.append(make_act("not_bookable", domain))
            elif has_value(act):
                valid_acts, notices = self._policy.validate_inform(act)
                policy_acts, acts = policy_acts + valid_acts, acts + notices
            elif self._is_for_policy(act, user_acts):
                policy_acts.append(act)
        return policy_acts, acts

    def _resolve_act(self, act: Act) -> Act:
        """Return `act` in the domain that it concerns: a doctor is booked by an appointment."""
        intent, domain, slot, value = act
        # Without a domain, `status` is about all bookings.
        if domain == "general" and intent in DOMAIN_INTENTS.keys() - {"unsupported", "status"}:
            domain = self.context.domain or domain
        if domain != "general" and intent in ("book", "cancel", "status"):
            domain = self._policy.find_booking_domain(domain) or domain
        if intent == "reqalts" and slot in ("later", "earlier") and domain != "general":
            # A later table is the same restaurant at a time that the policy has to request.
            for time_slot in ("time", "leaveAt"):
                if time_slot in self._policy.get_required_slots(domain):
                    return ["inform", domain, time_slot, "unknown"]
        return [intent, domain, slot, value]

    def _is_for_policy(self, act: Act, user_acts: list[Act]) -> bool:
        """Return False for greetings, and for answers to a read-back."""
        if act[2] == "notbook":
            return any(other != act and other[1] == act[1] for other in user_acts)
        if act[0] in ("affirm", "negate", "deny", "thank", "thanks"):
            return not self._queue.drafts
        return act[0] not in ("greet", "bye", "repeat")

    def _run_policy(self, user_acts: list[Act], refused: list[str]) -> list[Act]:
        """Pass `user_acts` to the policy, and turn its proposals into drafts."""
        queue = self._queue
        revisions = queue.plan_revisions([a for a in user_acts if a[1] not in refused])
        self.context.track_user_turn(user_acts)
        acts, proposals = self._policy.reply(user_acts, revisions)
        self.remaining_turns -= 1
        self.context.track_system_turn(acts)
        self._deferred_questions = []
        proposals = [booking for booking in proposals if booking.domain not in refused]
        acts = queue.add_proposals(proposals, list(revisions), acts)
        if any(act[0] == "request" for act in user_acts):
            return acts
        # An offer beside a standing booking must not read as a change.
        searches = (act for act in user_acts if has_value(act) or act[0] in ("reqalts", "select"))
        for domain in get_domains(searches):
            if domain not in (*queue.drafts, *revisions, *refused):
                acts += queue.list_bookings("keep", domain)
        return acts

    def _get_next_draft(self, acts: list[Act]) -> Transaction | None:
        """Return the draft to read back, unless a clarification must come first."""
        needs_clarification = any(act[0] in _CLARIFICATION_INTENTS for act in acts)
        return None if needs_clarification else self._queue.get_next()

    def _add_read_back(self, acts: list[Act], user_acts: list[Act]) -> list[Act]:
        """Append the next draft's read-back as the only question, so that a yes is unambiguous."""
        if not (draft := self._get_next_draft(acts)):
            return acts
        booking, context = draft.booking, self.context
        self._deferred_questions += [
            act for act in acts if act[0] == "request" and act[1] != booking.domain
        ]
        requested_slots = {tuple(act[1:3]) for act in user_acts if act[0] == "request"}
        read_back = self._queue.read_back(draft)
        stated_slots = {"none", *(act[2] for act in self._policy.add_offer_slots(read_back))}

        def is_redundant(intent: str, domain: str, slot: str, _: str) -> bool:
            if intent not in FACT_INTENTS or (domain, slot) in requested_slots:
                return intent in (*PROMPT_INTENTS, *_CONFLICTING_INTENTS)
            # The NLG renders an informed booking slot as a question.
            return (domain == booking.domain and slot in stated_slots) or (
                domain in self._domains and slot in self._policy.get_required_slots(domain)
            )

        context.domain, context.requested_slots = booking.domain, []
        self._last_acts = [act for act in acts if not is_redundant(*act)]
        return self._last_acts + read_back

    def _pop_deferred_questions(self) -> list[Act]:
        """Return the policy's questions that a read-back has displaced."""
        questions, self._deferred_questions = self._deferred_questions, []
        if questions:
            self.context.domain = questions[-1][1]
            self.context.track_system_turn(questions)
        return questions

    def _limit_questions(self, acts: list[Act], has_progress: bool) -> list[Act]:
        """Explain a question that is repeated without progress, and finally withdraw it."""
        draft = self._get_next_draft(acts)
        count = self._question_counter.count_turn(acts, draft, has_progress)
        reasons = [
            make_act("required", domain, slot)
            for intent, domain, slot, _ in acts
            if intent == "request" and not draft and slot in self._policy.get_required_slots(domain)
        ]
        if count > MAX_QUESTION_COUNT:
            self.context.deferred_acts = []
            acts = [act for act in acts if act[0] not in PROMPT_INTENTS]
            return [
                *acts,
                *reasons,
                *self._queue.discard_drafts(self._queue.drafts),
                make_act("reqmore"),
            ]
        return [*acts, *reasons, make_act("can_skip")] if count > 1 and reasons else acts
