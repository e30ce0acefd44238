"""Links, row masks and booking failures, in live and in simulated dialogues."""

import numpy as np
import pytest
from helpers import ROOT, create_pool, get_replies, sample_seeds
from linked_task import open_salon

from convlab_bpl.core.act_format import format_acts, parse_acts
from convlab_bpl.envs.goal_split import GoalSplit, Partition
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.goals.subgoals import make_playable
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.tasks import open_task

CLINIC = ROOT / "examples/clinic/clinic.toml"
ANA, CY = "stylist-inform(skill=colour)", "stylist-inform(skill=beard)"
MONDAY, TUESDAY = "slot-inform(day=monday)", "slot-inform(day=tuesday)"


@pytest.fixture(scope="module", params=[("slot", "stylist", "shop"), ("shop", "stylist", "slot")])
def salon(tmp_path_factory, request):
    return open_salon(tmp_path_factory.mktemp("salon"), domains=request.param)


@pytest.fixture(scope="module")
def clinic():
    return open_task(CLINIC)


def reply(agent, turn):
    return format_acts(agent.reply(parse_acts(turn, "restaurant")))


def run_episodes(task, goals, user):
    transcripts = [[] for _ in goals]
    simulator = task.create_simulator(NoiseChannel(), {"name": user})
    runner = create_episode_runner(simulator, get_expert_actions)
    return runner(goals, sample_seeds(len(goals)), transcripts), transcripts


def find_acts(transcript, speaker, intent):
    return [act for s, acts in transcript for act in acts if (s, act[0]) == (speaker, intent)]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        # A child inherits its parent.
        ([MONDAY], "name=T1"),
        ([ANA, MONDAY], "name=T2"),
        (["stylist-inform(name=ana ruiz)", MONDAY], "name=T2"),
        ([f"{MONDAY}, {ANA}"], "name=T2"),
        ([ANA, "slot-inform(wash=yes)"], "Book(Ref=00000001)"),
        ([CY, MONDAY], "NoOffer(stylist=Cy Okoro)"),
        (["shop-inform(area=west)", MONDAY], "name=T2"),
        (["shop-inform(area=east)", "stylist-inform(skill=cut)"], "name=Bo Li"),
        # The user says otherwise.
        ([ANA, "slot-inform(stylist=Bo Li)", TUESDAY], "name=T5"),
        ([CY, MONDAY, "slot-inform(stylist=dontcare)"], "name=T1"),
        (["shop-inform(area=west)", MONDAY, "slot-inform(stylist=Bo Li)"], "name=T1"),
        # The parent changes later.
        ([CY, "slot-inform()", ANA, "slot-inform()"], "name=T2"),
        (["stylist-inform(skill=cut)", "stylist-reqalts()", TUESDAY], "name=T5"),
        (["slot-inform(stylist=Bo Li)", ANA, TUESDAY], "name=T3"),
        (["slot-inform(name=T1)", ANA, "slot-inform()"], "name=T2"),
        ([ANA, MONDAY, "shop-inform(area=east)", "slot-inform()"], "name=T1"),
        (["shop-inform(area=east)", MONDAY, "stylist-inform(name=Ana Ruiz)", MONDAY], "name=T2"),
        ([ANA, "slot-inform(wash=yes)", CY, "slot-request(day)"], "day=monday"),
        # A child implies its parents, which then do not restrict it.
        ([CY, "shop-request(address)"], "address=2 Mill Road"),
        ([MONDAY, "stylist-request(phone)"], "phone=102"),
        ([MONDAY, "slot-request(phone)"], "stylist-Inform(phone=102)"),
        ([MONDAY, "slot-request(address)"], "shop-Inform(address=2 Mill Road)"),
        ([ANA, "slot-inform(stylist=Bo Li)", "stylist-request(phone)"], "phone=102"),
        ([MONDAY, "stylist-request(phone)", "slot-reqalts()"], "name=T2"),
        ([MONDAY, "stylist-request(phone)", ANA], "name=Ana Ruiz"),
        ([CY, "shop-request(address)", ANA], "name=Ana Ruiz"),
        # Of the three stylists who cut, only the last has a slot on Friday.
        (["slot-inform(skill=cut, day=friday)"], "name=T4"),
        (["slot-inform(day=friday)", "slot-inform(skill=cut)"], "name=Cy Okoro"),
    ],
)
def test_tracker_follows_links(salon, turns, expected):
    assert expected in get_replies(salon, get_expert_actions, *turns)[-1]


def test_link_column_may_be_a_list(tmp_path):
    lists = ('{ skill = ";" }', '{ skill = ";", shop = ";" }')
    task = open_salon(tmp_path, lists, ("cut,Mill", "cut,mill; quay"))
    replies = get_replies(task, get_expert_actions, "shop-inform(area=west)", MONDAY)
    assert "name=T1" in replies[-1]
    replies = get_replies(task, get_expert_actions, MONDAY, "shop-request(address)")
    assert "address=2 Mill Road" in replies[-1]


def test_row_mask_applies_to_one_agent_until_reset(salon):
    agent, other_agent = salon.agent(get_expert_actions), salon.agent(get_expert_actions)
    assert "name=T1" in reply(agent, MONDAY)
    agent.set_row_mask("slot", np.array([False, True, True, False, True]))
    assert "name=T2" in reply(agent, MONDAY) and "name=T1" in reply(other_agent, MONDAY)
    assert agent.find_matching_rows("slot").tolist() == [1]
    assert reply(agent, "slot-reqalts()") == "slot-NoOffer(Other)"
    assert reply(agent, "slot-inform(day=friday, stylist=Bo Li)") == "slot-NoOffer(day=friday)"
    agent.set_row_mask("slot", np.zeros(5, bool))
    assert reply(agent, TUESDAY) == "slot-NoOffer()"
    agent.reset()
    assert "name=T1" in reply(agent, MONDAY)


def test_row_mask_applies_to_multiwoz(multiwoz):
    agent, trains = multiwoz.agent(get_expert_actions), multiwoz.get_table("train")
    agent.set_row_mask("train", trains.get_numbers("leaveAt") >= 21 * 60)
    route = "train-inform(departure=cambridge, destination=ely, day=monday, arriveBy=23:59)"
    assert "21:50" in reply(agent, route)
    assert trains.get_column("leaveAt")[agent.find_matching_rows("train")].tolist() == ["21:50"]


def test_sampled_goals_link_to_the_only_matching_parent(clinic):
    goals = clinic.sample(300, range(3, 4), None, np.random.default_rng(0))
    assert not clinic.find_goal_errors(goals)
    assert 40 < GoalSplit(clinic.ontology).get_mask(goals, Partition.TEST).sum() < 80
    for goal in (goal.to_dict() for goal in goals):
        rows = {}
        for domain in ("appointment", "doctor", "site"):
            agent = clinic.agent(get_expert_actions)
            agent.reply([["inform", domain, *pair] for pair in goal[domain]["info"].items()])
            rows[domain] = list(
                map(clinic.get_table(domain).get_row, agent.find_matching_rows(domain))
            )
        [doctor], [site] = rows["doctor"], rows["site"]
        assert {row["doctor"] for row in rows["appointment"]} == {doctor["name"]}
        assert doctor["site"] == site["name"]


@pytest.mark.parametrize("user", ["agenda", "people"])
def test_expert_solves_goals_and_subgoals(clinic, user):
    rng = np.random.default_rng(0)
    goals = clinic.sample(500, None, None, rng)
    slots = make_playable(goals, rng.random(goals.values.shape) < 0.5, rng)
    for pool in (goals, clinic.make_subgoals(goals, slots)):
        assert run_episodes(clinic, pool, user)[0]["strict_success"].all()


def test_random_policy_fails_on_the_clinic():
    [result] = compare("random", 200, task=CLINIC, user="people")
    assert result["strict_success"] < 0.2


@pytest.mark.parametrize("user", ["agenda", "people"])
def test_user_refers_to_the_offered_parent_implicitly_or_by_name(salon, user):
    stylist = {"info": {"skill": "colour"}, "reqt": ["phone"]}
    slot = {"info": {"stylist": "Ana Ruiz", "day": "monday"}, "reqt": ["name"]}
    goals = create_pool(salon, *[{"stylist": stylist, "slot": slot}] * 100)
    results, transcripts = run_episodes(salon, goals, user)
    name_act = ["Inform", "slot", "stylist", "Ana Ruiz"]
    assert 20 <= sum(name_act in find_acts(t, "user", "Inform") for t in transcripts) <= 70
    assert results["strict_success"].all()


def test_booking_with_another_parent_is_a_failure(salon):
    goal = {"slot": {"info": {"stylist": "Ana Ruiz"}, "book": {"wash": "no"}}}
    simulator = salon.create_simulator(NoiseChannel())
    simulator.reset(create_pool(salon, goal, goal), sample_seeds(2))
    evaluator, domain = simulator.user_state["evaluator"], salon.ontology.domains.index("slot")
    evaluator["booked"], evaluator["booked_row"][:, domain] = 1 << domain, [0, 1]
    assert simulator.get_results()["success"].tolist() == [False, True]


@pytest.mark.parametrize("user", ["agenda", "people"])
@pytest.mark.parametrize(("day", "booking_count"), [("monday", 1), ("friday", 0)])
def test_user_books_another_row_after_a_failure_if_there_is_one(salon, user, day, booking_count):
    goal = {"slot": {"info": {"day": day}, "reqt": ["stylist"], "book": {"wash": "no"}}}
    results, transcripts = run_episodes(salon, create_pool(salon, *[goal] * 300), user)
    failures = [t for t in transcripts if find_acts(t, "system", "NoBook")]
    assert results["strict_success"].all() and 40 <= len(failures) <= 75
    for transcript in failures:
        [[_, _, _, refused_name]] = find_acts(transcript, "system", "NoBook")
        rows = [int(act[3]) for act in find_acts(transcript, "system", "Book")]
        assert len(rows) == booking_count and refused_name not in [f"T{row + 1}" for row in rows]
