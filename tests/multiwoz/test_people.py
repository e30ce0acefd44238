"""Tests of the stochastic `people` user: each behavior, and each fault that it detects."""

import numpy as np
import pytest
from helpers import TABLE, create_pool, create_random_policy, create_scripted_policy, sample_seeds
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.core.act_format import format_acts
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.goals.subgoals import make_playable, sample_slots
from convlab_bpl.simulation.base import SINGLE_ENV, NoiseChannel
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.multi_domain import acts
from convlab_bpl.simulation.multi_domain.schema import NO_SLOT, NO_VALUE, REFERENCE
from convlab_bpl.simulation.multi_domain.users.people.behaviors import BEHAVIORS
from convlab_bpl.tasks.multiwoz.schema import HOTEL, RESTAURANT, TRAIN, TRAIN_ID
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

# Two entities match: pizza hut cherry hinton (row 4), and then frankie and bennys.
CONSTRAINTS = {"food": "italian", "area": "south"}
PHONE = {"restaurant": {"info": CONSTRAINTS, "reqt": ["phone"]}}
BOOKING = {"restaurant": {"info": CONSTRAINTS, "book": TABLE}}
TWO_DOMAINS = {
    "restaurant": {"info": {"food": "italian"}, "reqt": ["phone"]},
    "attraction": {"info": {"type": "boat"}, "reqt": ["postcode"]},
}
ROUTE = {"departure": "ely", "destination": "cambridge", "day": "monday"}
TRIP = {"train": {"info": ROUTE | {"leaveAt": "09:00"}, "reqt": ["trainID"]}}

OPENING = "Inform(Area=south), Inform(Food=italian) > Recommend(Name=pizza hut cherry hinton)"
ANSWER = "Request(Phone) > Inform(Phone=01223323737)"
BOOKING_INFORMS = "Inform(Day=monday), Inform(People=2), Inform(Time=12:00)"
BOOKED = "Inform(Name=pizza hut cherry hinton), Booking-Book(Ref=00000004)"
ITALIAN = "Inform(Food=italian) > Recommend(Name=pizza hut city centre)"
SOUTH = "Inform(Area=south) > Recommend(Name=pizza hut cherry hinton)"
BOAT = "Attraction-Inform(Type=boat) > Attraction-Recommend(Name=camboats)"
POSTCODE = "Attraction-Request(Post) > Attraction-Inform(Post=cb58sx)"


def create_simulator(task, *behaviors):
    rates = {behavior: float(behavior in behaviors) for behavior in BEHAVIORS}
    return task.create_simulator(NoiseChannel(), {"name": "people"} | rates)


def run_dialogue(task, goal, *behaviors, policy=get_expert_actions, seed=0):
    """Return the `user > system` exchanges, without the `Restaurant-` prefix, and the result."""
    turns = []
    [result] = create_episode_runner(create_simulator(task, *behaviors), policy)(
        create_pool(task, goal), sample_seeds(1, seed), [turns]
    )
    texts = [format_acts(turn).replace("Restaurant-", "") for _, turn in turns]
    assert texts[-1] == "general-bye()"
    return [" > ".join(pair) for pair in zip(texts[::2], texts[1::2], strict=False)], result


BEHAVIOR_DIALOGUES = {
    "partial_details": (
        BOOKING,
        OPENING,
        "Inform(People=2) > Booking-Request(Time), Booking-Request(Day)",
        f"Inform(Day=monday), Inform(Time=12:00) > {BOOKED}",
    ),
    "changes_mind": (PHONE, ITALIAN, "Inform(Area=west) > Recommend(Name=prezzo)", SOUTH, ANSWER),
    "informs_and_asks": (
        PHONE,
        "Inform(Area=south), Inform(Food=italian), Request(Phone) > "
        "Inform(Name=pizza hut cherry hinton), Inform(Phone=01223323737)",
    ),
    "two_domains": (
        TWO_DOMAINS,
        ITALIAN,
        "Request(Phone), Attraction-Inform(Type=boat) > "
        "Inform(Phone=01223323737), Attraction-Recommend(Name=camboats)",
        POSTCODE,
    ),
    "bare_domain": (
        PHONE,
        "Inform() > Request(Price), Request(Area)",
        "Inform(Area=south) > Recommend(Name=the good luck chinese food takeaway)",
        "Inform(Food=italian) > Recommend(Name=pizza hut cherry hinton)",
        ANSWER,
    ),
    "asks_reference": (
        BOOKING,
        OPENING,
        f"{BOOKING_INFORMS} > {BOOKED}",
        "Request(Ref) > Inform(Ref=00000004)",
    ),
    "no_act": (PHONE, OPENING, " > general-reqmore()", ANSWER),
    "thanks": (TWO_DOMAINS, ITALIAN, ANSWER, "general-thank() > general-reqmore()", BOAT, POSTCODE),
    "one_fact": (
        BOOKING,
        ITALIAN,
        SOUTH,
        "Inform(People=2) > Booking-Request(Time), Booking-Request(Day)",
        "Inform(Day=monday) > Booking-Request(Time)",
        f"Inform(Time=12:00) > {BOOKED}",
    ),
    "withholds": (
        PHONE,
        "Inform(Area=south) > Recommend(Name=the good luck chinese food takeaway)",
        "Inform(Food=italian) > Recommend(Name=pizza hut cherry hinton)",
        ANSWER,
    ),
    "asks_early": (
        PHONE,
        "Inform(Area=south), Request(Phone) > "
        "Inform(Name=the good luck chinese food takeaway), Inform(Phone=01223244149)",
        "Inform(Food=italian) > Inform(Name=pizza hut cherry hinton), Inform(Phone=01223323737)",
    ),
    "goes_back": (TWO_DOMAINS, ITALIAN, BOAT, POSTCODE, ANSWER),
    "alternative": (
        PHONE,
        OPENING,
        "reqalts(Other) > Recommend(Name=frankie and bennys)",
        "Request(Phone) > Inform(Phone=01223412430)",
    ),
    "changes_booking": (
        BOOKING,
        ITALIAN,
        SOUTH,
        f"{BOOKING_INFORMS.replace('monday', 'tuesday')} > {BOOKED}",
        f"Inform(Day=monday) > {BOOKED}",
    ),
    "cancels": (
        PHONE,
        OPENING,
        ANSWER,
        f"Inform(Day=monday), Inform(People=7), Inform(Time=13:45) > {BOOKED}",
        "Cancel() > Cancel()",
    ),
}


@pytest.mark.parametrize("behavior", BEHAVIOR_DIALOGUES)
def test_behavior_occurs_and_the_expert_succeeds(multiwoz, behavior):
    goal, *expected = BEHAVIOR_DIALOGUES[behavior]
    exchanges, result = run_dialogue(multiwoz, goal, behavior)
    assert exchanges == expected
    assert result["strict_success"] and list_bits(result["behaviors"]) == [
        BEHAVIORS.index(behavior)
    ]


def test_name_is_dropped_when_the_user_changes_constraints(multiwoz):
    first = "Inform(Name=restaurant one seven) > Recommend(Name=restaurant one seven)"
    assert run_dialogue(multiwoz, PHONE, "changes_mind", seed=1)[0] == [first, OPENING, ANSWER]


def test_later_train_is_requested_and_offered(multiwoz):
    assert run_dialogue(multiwoz, TRIP, "alternative")[0][1:] == [
        "Train-Inform(Depart=ely), Train-Inform(Day=monday) > "
        "Train-Inform(Leave=09:35), Train-Inform(Arrive=09:52)",
        "Train-reqalts(Later) > Train-Inform(Leave=11:35), Train-Inform(Arrive=11:52)",
        "Train-Request(Id) > Train-Inform(Id=TR4095)",
    ]


@pytest.mark.parametrize(
    ("behaviors", "answer"),
    [((), "Inform(Food=italian)"), (["dont_care"], "Inform(Price=dontcare)")],
)
def test_dont_care_behavior_answers_only_one_of_several_requests(multiwoz, behaviors, answer):
    policy = create_scripted_policy(multiwoz, "request_pricerange+request_food", "answer")
    assert run_dialogue(multiwoz, PHONE, *behaviors, policy=policy)[0][1].startswith(f"{answer} >")


@pytest.mark.parametrize(("behaviors", "turns"), [((), 20), (["impatient"], 4)])
def test_impatient_user_terminates_after_three_stalled_turns(multiwoz, behaviors, turns):
    exchanges, result = run_dialogue(
        multiwoz, PHONE, *behaviors, policy=create_scripted_policy(multiwoz, "offer")
    )
    assert len(exchanges) == turns and not result["success"]
    assert multiwoz.causes[result["cause"]] == "question not answered in its turn"


@pytest.mark.parametrize(
    ("behaviors", "reply"),
    [((), "general-negate()"), (["corrects"], "general-negate(), Restaurant-Inform(Day=monday)")],
)
def test_wrongly_confirmed_value_is_negated(multiwoz, behaviors, reply):
    simulator = start_before_booking(multiwoz, *behaviors)
    day = multiwoz.ontology.slots.index("day")
    simulator.system_state[0].tracker.resolved_belief[RESTAURANT, day] = (
        multiwoz.ontology.vocabulary.add("friday")
    )
    take_action(multiwoz, simulator, "confirm")
    assert format_acts(simulator.get_last_turn(0)[1]) == reply


def take_action(task, simulator, action):
    simulator.step(SINGLE_ENV, np.isin(task.actions, action)[None])


def start_before_booking(task, *behaviors):
    """Return a simulator whose user has accepted row 4 and just informed the booking slots."""
    simulator = create_simulator(task, *behaviors)
    simulator.reset(create_pool(task, BOOKING), sample_seeds(1))
    take_action(task, simulator, "go_on")
    assert format_acts(simulator.get_last_turn(0)[1]).replace("Restaurant-", "") == BOOKING_INFORMS
    return simulator


def get_failure_cause(task, simulator, *system_acts, row=None):
    """Return the failure cause after `system_acts`, which bypass the space's preconditions."""
    turn = simulator.system_state[0]["system_turn"]
    acts.write_coded_acts(turn, system_acts)
    turn["row"] = 0 if row is None else 1 + row
    simulator.track_system_turn(SINGLE_ENV)
    simulator.process_user_turn(SINGLE_ENV)
    return task.causes[simulator.get_results()[0]["cause"]]


def make_booking_act(domain, row):
    return acts.BOOK, domain, REFERENCE, row


@pytest.mark.parametrize(
    ("system_acts", "cause"),
    [
        ([make_booking_act(RESTAURANT, 4)], "none"),
        ([make_booking_act(RESTAURANT, 0)], "booked the wrong entity"),
        ([make_booking_act(RESTAURANT, 4)] * 2, "booked or cancelled unasked"),
        (
            [make_booking_act(RESTAURANT, 4), make_booking_act(HOTEL, 0)],
            "booked or cancelled unasked",
        ),
        (
            [make_booking_act(RESTAURANT, 4), (acts.CANCEL, RESTAURANT, NO_SLOT, NO_VALUE)],
            "booked or cancelled unasked",
        ),
    ],
)
def test_only_the_single_requested_booking_succeeds(multiwoz, system_acts, cause):
    assert get_failure_cause(multiwoz, start_before_booking(multiwoz), *system_acts) == cause


def test_booking_with_a_mistracked_slot_fails(multiwoz):
    simulator = start_before_booking(multiwoz)
    people = multiwoz.ontology.slots.index("people")
    simulator.system_state[0].tracker.resolved_belief[RESTAURANT, people] = (
        multiwoz.ontology.vocabulary.add("3")
    )
    assert (
        get_failure_cause(multiwoz, simulator, make_booking_act(RESTAURANT, 4))
        == "booked without the right details"
    )


def test_train_offered_before_its_route_is_informed_fails(multiwoz):
    simulator = create_simulator(multiwoz, "bare_domain")
    simulator.reset(create_pool(multiwoz, TRIP), sample_seeds(1))
    offer = acts.INFORM, TRAIN, TRAIN_ID, NO_VALUE
    assert (
        get_failure_cause(multiwoz, simulator, offer, row=0)
        == "offered before the journey was known"
    )


@pytest.mark.parametrize("behavior", ["alternative", "cancels"])
def test_ignored_alternative_or_cancellation_fails(multiwoz, behavior):
    _, result = run_dialogue(
        multiwoz, PHONE, behavior, policy=create_scripted_policy(multiwoz, "answer+book")
    )
    assert multiwoz.causes[result["cause"]] == "wish not served"


@given(
    seed=st.integers(0, 1_000),
    slot_count=st.integers(1, 30),
    behaviors=st.sets(st.sampled_from(BEHAVIORS)),
)
def test_expert_solves_any_subgoal_with_any_behaviors(multiwoz, seed, slot_count, behaviors):
    rng = np.random.default_rng(seed)
    pool = multiwoz.sample(25, None, False, rng)
    goals = multiwoz.make_subgoals(
        pool, make_playable(pool, sample_slots(pool.slots, slot_count, rng), rng)
    )
    results = create_episode_runner(create_simulator(multiwoz, *behaviors), get_expert_actions)(
        goals, sample_seeds(25, seed), []
    )
    assert (results["strict_success"] >= multiwoz.get_solvable_mask(goals)).all()


@pytest.mark.parametrize("user", ["people", "mixed"])
def test_episode_is_independent_of_its_batch(multiwoz, user):
    pool, seeds = multiwoz.sample(60, None, False, np.random.default_rng(0)), sample_seeds(60)
    run_episodes = create_episode_runner(
        multiwoz.create_simulator(NoiseChannel(0.2, 0.2), {"name": user}), get_expert_actions
    )
    expected = run_episodes(pool, seeds, [])[["acts", "cause", "behaviors"]].tolist()
    indices = np.arange(59, 0, -7)
    actual = run_episodes(pool.take(indices), seeds[indices], [])[
        ["acts", "cause", "behaviors"]
    ].tolist()
    assert actual == [expected[index] for index in indices]


def test_mixed_user_is_half_stochastic_and_half_agenda(multiwoz):
    pool, seeds = multiwoz.sample(400, None, False, np.random.default_rng(0)), sample_seeds(400)
    agenda, people, mixed = (
        create_episode_runner(
            multiwoz.create_simulator(NoiseChannel(), {"name": name}), get_expert_actions
        )(pool, seeds, [])
        for name in ("agenda", "people", "mixed")
    )
    is_stochastic = mixed["behaviors"] != 0
    assert 0.4 < is_stochastic.mean() < 0.6
    assert (mixed["acts"][is_stochastic] == people["acts"][is_stochastic]).all()
    is_agenda = ~is_stochastic & (people["behaviors"] != 0)
    assert (mixed["acts"][is_agenda] == agenda["acts"][is_agenda]).all()


def test_random_policy_causes_no_unsafe_fault(multiwoz):
    pool = multiwoz.sample(1_000, None, False, np.random.default_rng(0))
    simulator = multiwoz.create_simulator(NoiseChannel(), {"name": "people"})
    create_episode_runner(simulator, create_random_policy(0, 0.3))(pool, sample_seeds(1_000), [])
    causes = {
        multiwoz.causes[cause] for cause in simulator.user_state["goal_status"]["faults"].flat
    }
    assert causes <= {"none", "question not answered in its turn", "wish not served"}


def test_trained_policy_beats_baselines_with_the_stochastic_user(trained):
    results = compare([trained, "three-rules", "random"], 500, user="people")
    default, three_rules, random = (result["strict_success"] for result in results)
    assert default > 0.95 and 0.6 < three_rules < 0.85 and random < 0.15
    assert results[1]["by_habit"]["alternative"]["strict_success"] == 0


def test_unknown_value_is_a_correct_answer_in_the_convlab2_space():
    task = MultiWOZ(space="convlab2")
    goal = {"attraction": {"info": {"name": "scudamores punting co"}, "reqt": ["entrance fee"]}}
    exchanges, result = run_dialogue(task, goal)
    assert "Inform(Fee" in exchanges[-1] and result["strict_success"]
