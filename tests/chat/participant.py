"""A scripted participant that types a goal one slot per message, and never repeats a message."""

import random
import tomllib
from pathlib import Path

from convlab_bpl.assistant.conversation import Conversation

NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight")
SPELLINGS = {"swimmingpool": "swimming pool", "concerthall": "concert hall"}
AMENITIES = {"internet": ("internet", "wifi", "Wi-Fi"), "parking": ("parking",)}
# With probability ERROR_RATE, the participant first states one of these and then corrects it.
WRONG_VALUES = {
    "area": ("north", "south", "centre"),
    "pricerange": ("cheap", "expensive"),
    "food": ("italian", "indian"),
    "stars": ("3", "4"),
    "day": ("friday", "sunday", "tuesday"),
    "people": ("2", "5"),
    "stay": ("2", "4"),
    **dict.fromkeys(("time", "leaveAt", "arriveBy"), ("11:15", "18:30")),
    **dict.fromkeys(("departure", "destination"), ("norwich", "stevenage", "ely")),
}
ERROR_RATE = 0.25
BOOKING_SLOTS = ("people", "stay", "time", "day")


def load_templates(name):
    return tomllib.loads((Path(__file__).parent / f"templates/{name}.toml").read_text())


class Participant:
    """Runs a dialogue, and checks it against the tables without the package's evaluator."""

    def __init__(self, interface, actor, tables, templates, goal, seed):
        self.conversation = Conversation(interface, actor, domain_count=len(goal.domains))
        self.tables, self.templates, self.goal = tables, templates, goal.to_dict()
        self.rng, self.log = random.Random(seed), []
        self.informed_values, self.candidate_rows = {}, {}
        self.failures, self.wrong_bookings = [], []
        for domain in goal.domains:
            self.run_domain(domain, self.goal[domain])
        for domain in goal.domains:
            self.check_booking(domain, self.goal[domain])
        self.wrong_bookings += [
            booking for booking in self.conversation.bookings if booking.domain not in goal.domains
        ]

    def run_domain(self, domain, block):
        self.domain, self.informed_values[domain] = domain, {}
        self.send_message(self.sample_template("opening", domain))
        initial_values = block.get("fail_info", block["info"])
        self.inform_values(self.get_implied_route() | initial_values)
        for slot, value in block["info"].items():
            if slot not in initial_values:
                self.inform_values({slot: value})
            elif initial_values[slot] != value:
                self.correct_value("retry", slot, initial_values[slot], value)
        steps = [
            lambda: self.inform_values(block.get("book", {})),
            lambda: self.request_slots(block),
        ]
        for step in self.rng.sample(steps, 2):
            step()
        if self.rng.random() < 0.5:
            self.send_message(self.sample_template("pause").format(domain=domain))

    def get_implied_route(self):
        venues = self.goal["domain_ordering"][-2::-1] if self.domain == "taxi" else ()
        names = (f"the {venue}" for venue in venues)
        return dict(zip(("destination", "departure"), names, strict=False))

    def inform_values(self, values):
        slots = self.rng.sample(list(values), len(values))
        while slots:
            requests = self.conversation.context.requested_slots
            is_answer = len(requests) == 1 and requests[0] in set(slots) - set(AMENITIES)
            slot = slots.pop(slots.index(requests[0]) if is_answer else 0)
            value = typed_value = values[slot]
            is_endpoint = self.domain == "taxi" and slot in ("departure", "destination")
            if slot in WRONG_VALUES and not is_endpoint and self.rng.random() < ERROR_RATE:
                options = [wrong for wrong in WRONG_VALUES[slot] if wrong not in values.values()]
                typed_value = self.rng.choice(options or [value])
            path = ["answer"] if is_answer else ["constraint", get_template_key(slot, typed_value)]
            template = self.sample_template(*path)
            self.informed_values[self.domain][slot] = typed_value
            self.send_message(template.format(self.format_value(slot, typed_value)))
            if typed_value != value:
                self.correct_value("correction", slot, typed_value, value)

    def correct_value(self, section, slot, old_value, new_value):
        def format_phrase(value):
            phrases = self.templates["phrase"].get(get_template_key(slot, value), ["{}"])
            return phrases[phrase_index % len(phrases)].format(self.format_value(slot, value))

        phrase_index = self.rng.randrange(6)
        self.informed_values[self.domain][slot] = new_value
        template = self.sample_template(section)
        self.send_message(
            template.format(old=format_phrase(old_value), new=format_phrase(new_value))
        )

    def request_slots(self, block):
        constraints = {} if self.domain == "taxi" else block["info"]
        rows = [
            row
            for row in self.tables[self.domain]
            if all(matches_constraint(row, *pair) for pair in constraints.items())
        ]
        for slot in block.get("reqt", ()):
            template = self.sample_template("question", slot)
            reply = self.send_message(template.format(domain=self.domain))
            answers = {act[2]: act[3] for act in reply.system_acts}
            answer = answers.get(slot, "").replace("unknown", "?")
            rows = [row for row in rows if row.get(slot, "?").lower() == answer.lower()]
            if not rows:
                self.failures.append(f"no correct answer for {self.domain} {slot}")
        self.candidate_rows[self.domain] = rows

    def send_message(self, text):
        previous_bookings = self.conversation.bookings
        reply = self.conversation.send_message(text)
        self.log += [text, f"    {reply.paraphrase}", f"    {reply.text}"]
        if reply.ended or not self.conversation.remaining_turns:
            self.failures.append("the dialogue ended")
        # Approve every read-back, so that an NLU error results in a wrong booking.
        while self.conversation.manager.ledger.pending:
            self.log += ["yes", f"    {self.conversation.send_message('yes').text}"]
        for booking in self.conversation.bookings:
            informed_values = self.informed_values.get(booking.domain, {})
            if booking not in previous_bookings and any(
                informed_values.get(slot) != value
                for slot, value in booking.slots.items()
                if slot in BOOKING_SLOTS
            ):
                self.wrong_bookings.append(booking)
        return reply

    def check_booking(self, domain, block):
        booking = self.conversation.context.bookings.get(domain)
        if not booking:
            self.failures += [f"{domain} is not booked"] * ("book" in block or domain == "taxi")
            return
        if domain == "taxi":
            self.domain, offers = domain, self.conversation.context.offers
            names = {f"the {venue}": offer.get("name") for venue, offer in offers.items()}
            constraints = self.get_implied_route() | block["info"]
            expected = {slot: names.get(value, value) for slot, value in constraints.items()}
            is_correct = to_lower_case(booking.slots) == to_lower_case(expected)
        else:
            entity = {"name": booking.name} if booking.name else booking.slots
            is_correct = block.get("book", {"": ""}).items() <= booking.slots.items() and any(
                all(row.get(slot, value) == value for slot, value in entity.items())
                for row in self.candidate_rows[domain]
            )
        self.wrong_bookings += [booking] * (not is_correct)

    def sample_template(self, section, key=None):
        templates = self.templates[section]
        return self.rng.choice(templates[key] if key else templates)

    def format_value(self, slot, value):
        if slot in AMENITIES:
            return self.rng.choice(AMENITIES[slot])
        if value.isdigit():
            return self.rng.choice([value, NUMBERS[int(value)]])
        if ":" in value:
            hour, minute = int(value[:2]) % 24, value[3:]
            meridiem = "am" if hour < 12 else "pm"
            period = "morning" if hour < 12 else "afternoon" if hour < 18 else "evening"
            fields = {"H": f"{hour:02}", "h": hour % 12 or 12, "M": minute, "part": period}
            template = self.sample_template("clock")
            return template.format(**fields, half=meridiem, dotted=f"{meridiem[0]}.m.")
        value = SPELLINGS.get(value, value)
        return self.rng.choice([value, value.title()])


def matches_constraint(row, slot, value):
    if slot in ("leaveAt", "arriveBy"):
        return row[slot] >= value if slot == "leaveAt" else row[slot] <= value
    return row[slot].lower() == value.lower()


def get_template_key(slot, value):
    return value if slot in AMENITIES else slot


def to_lower_case(values):
    return {slot: str(value).lower() for slot, value in values.items()}
