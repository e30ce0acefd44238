"""The transactions that await a read-back, from the policy's proposal to the back end's answer."""

from collections.abc import Iterable
from contextlib import suppress

from convlab_bpl.assistant.acts import get_domains, has_value, make_act
from convlab_bpl.assistant.backends import BookingRefusedError
from convlab_bpl.assistant.confirmation import BackendError, BookingLedger, Transaction
from convlab_bpl.assistant.policy_session import PolicySession
from convlab_bpl.dialogues import Act
from convlab_bpl.language.booking import Booking

_ENTITY_INTENTS = ("reqalts", "select")


class DraftQueue:
    """Holds at most one draft per domain, and keeps the policy's state consistent with the ledger.

    Attributes:
        drafts: In order of read-back. None marks a draft that still lacks a slot.
    """

    def __init__(self, ledger: BookingLedger, policy: PolicySession) -> None:
        self._ledger, self._policy = ledger, policy
        self.drafts: dict[str, Transaction | None] = {}
        # The booked domains with a new search, to whose entity further booking slots apply.
        self._searching_domains: set[str] = set()

    def get_next(self) -> Transaction | None:
        """Return the first complete draft."""
        return next(filter(None, self.drafts.values()), None)

    def read_back(self, draft: Transaction) -> list[Act]:
        """Make `draft` pending. Return its acts, with a hint if it replaces another entity."""
        (action, booking), acts = draft, self._ledger.read_back(draft)
        self.drafts = {booking.domain: draft} | self.drafts
        if action == "change":
            replaced = self._ledger.selected[booking.domain]
            changed_count = len(booking.slots.items() - replaced.slots.items())
            if booking.name != replaced.name or (not booking.name and changed_count > 1):
                acts.insert(0, make_act("can_keep_both"))
        return acts

    def resolve_pending(self, is_approved: bool) -> list[Act]:
        """Execute the pending transaction if `is_approved`. Return the acts of its outcome."""
        if not (pending := self._ledger.pending):
            return []
        domain = pending.booking.domain
        try:
            executed = self._ledger.resolve_pending(is_approved)
        except BookingRefusedError as refusal:
            # A back end that refuses to modify a booking is unlikely to accept another entity.
            can_substitute = pending.action == "book" or (pending.action, refusal.code) == (
                "change",
                "full",
            )
            return self._report_refusal(pending, refusal, can_substitute)
        except BackendError:
            return [make_act("outcome_unknown", domain)]
        if not executed:
            return []
        facts = self.select_booking(domain, executed.booking.reference)
        if executed.action != "cancel":
            return executed.booking.to_acts("book") + facts
        return [make_act("cancel", domain), *self.list_bookings("keep", domain)]

    def select_booking(self, domain: str, reference: str | None) -> list[Act]:
        """Drop the draft of `domain`, and reset it to a booking. Return that booking's facts."""
        self.drafts.pop(domain, None)
        self._searching_domains.discard(domain)
        self._ledger.select_booking(domain, reference)
        return self._policy.set_booking(domain, self._ledger.selected.get(domain))

    def list_bookings(self, intent: str, domain: str | None = None) -> list[Act]:
        """Return acts of `intent` for the standing bookings of `domain`, or of all domains."""
        return [act for item in self._ledger.get_bookings(domain) for act in item.to_acts(intent)]

    def discard_drafts(self, domains: Iterable[str]) -> list[Act]:
        """Drop the drafts of `domains`. Return the acts that state which bookings stand."""
        acts = []
        for domain in list(domains):
            selected = self._ledger.selected.get(domain)
            self.select_booking(domain, selected.reference if selected else None)
            if self._ledger.get_unresolved(domain):
                acts.append(make_act("unresolved", domain))
            else:
                acts += [] if selected else [make_act("not_booked", domain)]
                acts += self.list_bookings("keep", domain)
        return acts

    def find_refused_domains(self, user_acts: list[Act]) -> list[str]:
        """Return the domains for which the message rejects a booking or a draft."""
        intents = {act[0] for act in user_acts}
        refused = get_domains(act for act in user_acts if act[2] == "notbook")
        if intents <= {"negate", "thank", "status"} and "negate" in intents and not self.drafts:
            refused += sorted(self._searching_domains)
        for domain, draft in list(self.drafts.items())[:1]:
            domain_intents = {act[0] for act in user_acts if act[1] == domain}
            is_corrected = domain_intents & {"inform", "book", "cancel", *_ENTITY_INTENTS}
            is_cancellation = draft is not None and draft.action == "cancel"
            if (
                (intents & {"negate", "deny"} and not is_corrected)
                or (is_cancellation and "status" in domain_intents)
                or ("cancel" in domain_intents and domain not in self._ledger.selected)
            ):
                refused.append(domain)
        return list(dict.fromkeys(refused))

    def find_abandoned_domains(self, user_acts: list[Act]) -> list[str]:
        """Return the domains of the drafts that the message moves away from."""
        intents = ("inform", "book", "cancel", *_ENTITY_INTENTS)
        domains = get_domains(act for act in user_acts if act[0] in intents)
        # "Yes, and I need a train" is no approval, but it must get another read-back.
        has_yes = any(act[0] == "affirm" for act in user_acts)
        return [] if not domains or has_yes or self.drafts.keys() & domains else list(self.drafts)

    def plan_revisions(self, user_acts: list[Act]) -> dict[str, Booking | None]:
        """Return the `revisions` of `PolicySession.reply`, and reset the policy to their entities.

        They are the domains in which `user_acts` correct a draft or change a booking.
        """
        revisions: dict[str, Booking | None] = {}
        if not any(act[0] == "request" for act in user_acts):
            searched = get_domains(a for a in user_acts if has_value(a) or a[0] in _ENTITY_INTENTS)
            for domain in self._ledger.selected:
                if set(searched) & self._policy.get_linked_domains(domain):
                    self._searching_domains.add(domain)
        for domain in get_domains(user_acts):
            acts = [act for act in user_acts if act[1] == domain]
            if any(has_value(act) or act[0] in ("book", *_ENTITY_INTENTS) for act in acts):
                revisions |= self._plan_revision(domain, acts)
        return revisions

    def add_proposals(
        self, proposals: list[Booking], revised_domains: list[str], policy_acts: list[Act]
    ) -> list[Act]:
        """Turn `proposals` into drafts. Return `policy_acts` with the acts about those dropped."""
        acts = list(policy_acts)
        self.drafts |= dict.fromkeys(revised_domains)
        for booking in proposals:
            domain = booking.domain
            if self.drafts.get(domain):
                continue
            self._policy.save_proposal(booking)
            if not (transaction := self._ledger.make_transaction(booking)):
                acts += (
                    self.discard_drafts([domain]) if domain in revised_domains or not acts else []
                )
                continue
            try:
                self._ledger.check_transaction(transaction)
            except BookingRefusedError as refusal:
                acts = [act for act in acts if act[1] != domain or act[0] == "full"]
                acts += self._report_refusal(transaction, refusal, can_substitute=True)
            except BackendError:
                acts += [make_act("backend_error"), *self.discard_drafts([domain])]
            else:
                self.drafts[domain] = transaction
                if self._ledger.get_unresolved(domain) not in (None, transaction):
                    acts.append(make_act("unresolved", domain))
        if not any(act[0] == "request" for act in acts):
            acts += self.discard_drafts(
                domain
                for domain in revised_domains
                if self._ledger.get_bookings(domain) and self.drafts.get(domain, True) is None
            )
        return acts

    def load_state(self, bookings: Iterable[Booking], pending: Transaction | None) -> None:
        """Overwrite the result of a replayed turn with the bookings that the user was shown."""
        ledger = self._ledger
        previous, replayed_pending = dict(ledger.selected), ledger.pending
        ledger.load_state(bookings, pending)
        domains = previous.keys() | ledger.selected.keys()
        changed = {name for name in domains if previous.get(name) != ledger.selected.get(name)}
        if ledger.pending != replayed_pending:
            changed |= self.drafts.keys()
            self.drafts = {ledger.pending.booking.domain: ledger.pending} if ledger.pending else {}
        for domain in sorted(changed):
            self._policy.set_booking(domain, ledger.selected.get(domain))

    def _plan_revision(self, domain: str, acts: list[Act]) -> dict[str, Booking | None]:
        """Return the entry of `domain` in the revisions, or none if `acts` only search."""
        policy, intents = self._policy, {act[0] for act in acts}
        if (draft := self.drafts.get(domain)) and draft.action == "cancel":
            draft = None
            del self.drafts[domain]
        selected = self._ledger.selected.get(domain)
        if selected and make_act("book", domain, "other") in acts:
            self._ledger.select_booking(domain, "")
            policy.start_additional_booking(domain, draft.booking if draft else None)
            return {domain: None}
        # "Book it" refers to the entity that was mentioned last.
        if not draft and (domain in self.drafts or (selected and "book" in intents)):
            return {domain: None}
        if not (base := draft.booking if draft else selected):
            return {}
        values = {act[2]: act[3] for act in acts if has_value(act)}
        changes = {slot: v for slot, v in values.items() if policy.is_entity_change(base, slot, v)}
        is_question = bool(intents & {"request", "options"}) and "book" not in intents
        if changes and is_question and ("name" in values or not draft):
            return {}
        needs_other_entity = not intents.isdisjoint(_ENTITY_INTENTS)
        # A train or an appointment on another day is another row, but the user means a change.
        is_rescheduling = changes and policy.get_schedule_slots(domain) >= changes.keys()
        if not draft and changes and base.name and not is_rescheduling:
            self._searching_domains.add(domain)
        if not draft and domain in self._searching_domains:
            return {domain: None} if values.keys() & policy.get_required_slots(domain) else {}
        if not draft and needs_other_entity and not changes:
            return {}
        policy.restore_proposal(base)
        # A train that moves to another day keeps its times.
        return {domain: None if needs_other_entity else base._replace(slots=base.slots | changes)}

    def _report_refusal(
        self, transaction: Transaction, refusal: BookingRefusedError, can_substitute: bool
    ) -> list[Act]:
        """Replace the draft by another entity's that the back end accepts, or else drop it."""
        (action, booking), domain = transaction, transaction.booking.domain
        acts = booking.to_acts("refused_cancel" if action == "cancel" else "refused")
        acts.append(make_act("reason", domain, "none", refusal.reason))
        if refusal.code == "not_found":
            self.select_booking(domain, None)
            return acts
        for alternative in self._policy.find_alternatives(booking) if can_substitute else ():
            if draft := self._ledger.make_transaction(alternative):
                with suppress(BookingRefusedError, BackendError):
                    self._ledger.check_transaction(draft)
                    self._policy.select_proposal(alternative)
                    self.drafts[domain] = draft
                    return acts
        return acts + self.discard_drafts([domain])
