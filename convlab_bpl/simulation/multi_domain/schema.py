"""The domains and slots of a multi-domain task, and their encoding as a record for the kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import numpy as np

from convlab_bpl.errors import InputError
from convlab_bpl.goals import REQUESTED, Ontology, SlotRole, Vocabulary
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.simulation.bitsets import to_bitset
from convlab_bpl.simulation.records import Record, allocate_records, define_record

# All tasks use records of this capacity, so that they share one compiled simulator.
MAX_DOMAINS, MAX_SLOTS = 8, 32
VALUE_TYPE = np.int32
SLOT_SETS = (np.int64, MAX_DOMAINS)
SLOT_VALUES = (VALUE_TYPE, (MAX_DOMAINS, MAX_SLOTS))

# The domain and the slots that occur in acts and never in goals.
GENERAL = MAX_DOMAINS
REFERENCE, NO_SLOT, NOT_BOOKING, CHOICE = range(MAX_SLOTS, MAX_SLOTS + 4)
# The slots of REQUEST_ALTERNATIVE, and of a NO_OFFER that answers it.
OTHER, LATER, EARLIER = range(CHOICE + 1, CHOICE + 4)
ACT_SLOT_COUNT = EARLIER + 1

# A vocabulary starts with these values, then referring phrases, "the <domain>" phrases and times.
_SPECIAL_VALUES = ("dontcare", "none", "unknown", "something else")
DONT_CARE, NO_VALUE, UNKNOWN, OUT_OF_VOCABULARY, FIRST_PHRASE = range(REQUESTED + 1, REQUESTED + 6)
# One code per minute, so that comparing codes compares times. A timetable may extend to 24:59.
_TIMES = tuple(f"{minute // 60:02}:{minute % 60:02}" for minute in range(25 * 60))

# The fields of `Domain` and `Schema` that SCHEMA stores under the same names.
_DOMAIN_SLOT_SETS = (
    "constraints",
    "booking_slots",
    "requests",
    "prerequisites",
    "formatted",
    "ranges",
    "offer",
    "lists",
)
_DOMAIN_FLAGS = (
    "is_venue",
    "is_taxi",
    "has_checked_answers",
    "has_domain_booking_acts",
    "is_followed",
    "corrects_names",
    "has_capacity",
)
_SPECIAL_SLOTS = ("name", "origin", "destination", "start", "end", "day", "time", "duration")
SCHEMA = define_record(
    **dict.fromkeys(("domain_count", "slot_count", "max_turns"), np.int64),
    **dict.fromkeys(("first_venue", "first_time", "last_time", "yes"), np.int64),  # value codes
    **dict.fromkeys(_SPECIAL_SLOTS, np.int64),
    # Bitsets of slots:
    **dict.fromkeys(("route", "time_bounds", "referring", "penalised", "any_ranges"), np.int64),
    **dict.fromkeys(
        ("system_requestable", "system_informable", "amenities", "any_lists"), np.int64
    ),
    **dict.fromkeys((*_DOMAIN_SLOT_SETS, "user_informable", "searched"), (np.int64, GENERAL + 1)),
    agenda_booking_slots=(np.int64, GENERAL + 1),  # the agenda user treats these as booking slots
    scanned=(np.int64, GENERAL + 1),  # constraints whose index returns a superset of the matches
    # Bitsets of domains:
    **dict.fromkeys(_DOMAIN_FLAGS, np.int64),
    linked_domains=np.int64,  # those that have a parent or a child
    parents=(np.int64, GENERAL + 1),  # the domains that a domain's columns link to
    children=(np.int64, GENERAL + 1),  # the domains that link to a domain
    link_slot=(np.int8, (MAX_DOMAINS, MAX_DOMAINS)),  # by child and parent, the linking column
    link_order=(np.int8, MAX_DOMAINS),  # the domains, each after its parents
    phrase=SLOT_VALUES,  # the phrase that refers to the value of a domain's slot
    referent=(np.int8, MAX_DOMAINS * MAX_SLOTS),  # the domain that a phrase names, or NO_DOMAIN
    # The location of each table and indexed column in the database:
    first_row=(np.int64, MAX_DOMAINS),
    row_count=(np.int64, MAX_DOMAINS),
    column=(np.int16, (MAX_DOMAINS, MAX_SLOTS)),
)


@dataclass(frozen=True)
class Domain:
    """The definition of one domain. Each tuple lists slot names."""

    name: str
    constraints: tuple[str, ...] = ()
    booking_slots: tuple[str, ...] = ()
    """The slots that a booking requires. If there are none, the domain has no bookings."""
    requests: tuple[str, ...] = ()
    prerequisites: tuple[str, ...] = ()
    """The constraints that need a value before the system makes an offer."""
    formatted: tuple[str, ...] = ()
    """The slots for which ConvLab-2's evaluator counts the value `none` as a false positive."""
    ranges: tuple[str, ...] = ()
    """The constraints whose cells are numbers and whose goal values are intervals."""
    is_followed: bool = True
    """Whether the agenda user, after mentioning this domain, applies `Booking` acts to it."""
    is_venue: bool = True
    """Whether an entity can be a taxi's origin or destination."""
    is_taxi: bool = False
    """If true, the domain is not searched, requires a time, and may connect earlier venues."""
    has_checked_answers: bool = True
    """Whether `success` compares the answers with the table."""
    has_domain_booking_acts: bool = False
    """If false, ConvLab-2 assigns the acts about a booking to its domain `Booking`."""
    corrections: Mapping[str, str] = field(default_factory=dict)
    """Maps a name that users inform to the name in the table."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Maps each constraint whose cells are another domain's names to that domain, its parent."""
    offer: tuple[str, ...] = ()
    """The slots that the system states whenever it states an entity's name."""
    lists: Mapping[str, str] = field(default_factory=dict)
    """Maps each slot whose cells have several values to their separator."""
    has_capacity: bool = False
    """Whether an entity can be fully booked, so that a booking can fail."""

    @property
    def corrects_names(self) -> bool:
        return bool(self.corrections)


@dataclass(frozen=True)
class Schema:
    """The definition of a multi-domain task, excluding its tables."""

    domains: tuple[Domain, ...]
    slots: tuple[str, ...]
    max_turns: int
    name: str = ""
    """The slot that names an entity. This and the next seven slots are optional."""
    origin: str = ""
    destination: str = ""
    start: str = ""
    """A constraint on `start` is a lower bound, and one on `end` is an upper bound."""
    end: str = ""
    day: str = ""
    time: str = ""
    """The time of a booking. ConvLab-2's acts use one name for it and for `duration`."""
    duration: str = ""
    amenities: tuple[str, ...] = ()
    """The slots for which the agenda user interprets the value `none` as `yes`."""
    times: tuple[str, ...] = ()
    """The slots whose values are times of day."""
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The valid values of slots that are in no table, such as the number of people."""
    references: Mapping[str, str] = field(default_factory=dict)
    """By slot, the phrase that refers to an earlier value. `{}` is replaced by its domain."""
    penalised: tuple[str, ...] = ()
    """The slots that lower the inform precision if they are informed and not in the goal."""
    follows_convlab2: bool = False
    """If true, as in ConvLab-2, `success` matches answers fuzzily, and the agenda user treats a
    booking slot of any domain as a booking slot of all domains."""

    def __post_init__(self) -> None:
        if len(self.domains) > MAX_DOMAINS or len(self.slots) > MAX_SLOTS:
            raise InputError(
                f"a task may have {MAX_DOMAINS} domains and {MAX_SLOTS} slots at most, "
                f"got {len(self.domains)} and {len(self.slots)}"
            )

    @property
    def domain_names(self) -> tuple[str, ...]:
        return tuple(domain.name for domain in self.domains)

    def build_ontology(self) -> Ontology:
        """Return the ontology. Its vocabulary does not yet have the values of tables or goals."""
        templates = [*self.references.values(), "the {}"]
        phrases = [template.format(name) for template in templates for name in self.domain_names]
        vocabulary = Vocabulary([*_SPECIAL_VALUES, *phrases, *_TIMES], VALUE_TYPE)

        def get_mask(field_name: str) -> np.ndarray:
            return np.array(
                [np.isin(self.slots, getattr(domain, field_name)) for domain in self.domains]
            )

        constraints, is_taxi = (
            get_mask("constraints"),
            [[domain.is_taxi] for domain in self.domains],
        )
        is_route = np.isin(self.slots, [self.origin, self.destination])
        roles = {
            SlotRole.CONSTRAINT: constraints,
            SlotRole.FAIL_INFO: constraints,
            SlotRole.BOOKING: get_mask("booking_slots"),
            SlotRole.REQUEST: get_mask("requests"),
        }
        return Ontology(
            self.domain_names,
            self.slots,
            vocabulary,
            roles,
            # ConvLab-2's book rate ignores the route.
            booking_constraint_slots=constraints & ~is_route,
            required=np.zeros_like(constraints),
            clock_slots=frozenset(self.times),
            prerequisites=get_mask("prerequisites") | constraints & is_taxi,
        )

    def to_record(self, vocabulary: Vocabulary) -> Record:
        """Encode the schema as a SCHEMA record. `build_database` adds the table locations."""
        [record], count = allocate_records(1, SCHEMA), len(self.domains)
        record.domain_count, record.slot_count = count, len(self.slots)
        record.max_turns, record.yes = self.max_turns, vocabulary.get("yes", NO_VALUE)
        record.first_venue = vocabulary.add(f"the {self.domains[0].name}")
        record.first_time, record.last_time = vocabulary.add(_TIMES[0]), vocabulary.add(_TIMES[-1])
        for name in _SPECIAL_SLOTS:
            record[name] = self.slots.index(slot) if (slot := getattr(self, name)) else NO_SLOT
        for name in _DOMAIN_SLOT_SETS:
            record[name][:count] = [
                self._to_slot_set(*getattr(domain, name)) for domain in self.domains
            ]
        for name in _DOMAIN_FLAGS:
            record[name] = to_bitset(
                *np.flatnonzero([getattr(domain, name) for domain in self.domains])
            )
        record.user_informable = record.constraints | record.booking_slots
        record.searched[:count] = record.constraints[:count] * [
            not domain.is_taxi for domain in self.domains
        ]
        record.route = self._to_slot_set(self.origin, self.destination)
        record.time_bounds = self._to_slot_set(self.start, self.end)
        record.penalised = self._to_slot_set(*self.penalised)
        record.amenities = self._to_slot_set(*self.amenities)
        record.referring = self._to_slot_set(*self.references)
        union = np.bitwise_or.reduce
        record.agenda_booking_slots = (
            union(record.booking_slots) if self.follows_convlab2 else record.booking_slots
        )
        record.any_ranges, record.any_lists = union(record.ranges), union(record.lists)
        self._encode_links(record)
        record.system_requestable = union(record.user_informable)
        record.system_informable = union(record.requests) & ~self._to_slot_set(self.name)
        for slot, template in self.references.items():
            for domain, name in enumerate(self.domain_names):
                code = vocabulary.add(template.format(name))
                record.phrase[domain, self.slots.index(slot)] = code
                record.referent[code - FIRST_PHRASE] = domain if "{}" in template else NO_DOMAIN
        return record

    def _encode_links(self, record: Record) -> None:
        """Of several columns that link to one domain, only the first is followed."""
        names = self.domain_names
        for child, domain in enumerate(self.domains):
            for slot, parent_name in reversed(list(domain.links.items())):
                parent = names.index(parent_name)
                record.link_slot[child, parent] = self.slots.index(slot)
                record.parents[child] |= to_bitset(parent)
                record.children[parent] |= to_bitset(child)
                record.linked_domains |= to_bitset(child, parent)
        graph = {domain.name: domain.links.values() for domain in self.domains}
        record.link_order[: len(names)] = [
            names.index(name) for name in TopologicalSorter(graph).static_order()
        ]

    def _to_slot_set(self, *slots: str) -> int:
        return to_bitset(*(self.slots.index(slot) for slot in slots if slot))
