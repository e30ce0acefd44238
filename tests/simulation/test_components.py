"""Custom schemas, users and spaces run on the unmodified multi-domain simulator."""

import numpy as np
import pytest
from helpers import compute_scores, create_pool, record_transcript

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.simulation.multi_domain import acts, kernels
from convlab_bpl.simulation.multi_domain.database import build_database, encode_tables
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.schema import GENERAL, NO_SLOT, NO_VALUE, Domain, Schema
from convlab_bpl.simulation.multi_domain.spaces.summary.space import SummarySpace
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.records import define_record
from convlab_bpl.tasks.multi_domain import MultiDomain

HARBOUR = Schema(
    (
        Domain("boat", ("size",), ("hours",), ("title", "rent")),
        Domain("museum", ("topic",), requests=("title", "rent")),
    ),
    slots=("title", "size", "topic", "hours", "rent"),
    max_turns=20,
    name="title",
    choices={"hours": ("1", "2")},
)
TABLES = {
    "boat": [{"title": "ada", "size": "small"}, {"title": "bo", "size": "large", "rent": "9"}],
    "museum": [{"title": "nets", "topic": "fishing", "rent": "4"}],
}


class HarbourTask(MultiDomain):
    name, agent = "harbour", None

    def __init__(self):
        ontology = HARBOUR.build_ontology()
        vocabulary = ontology.vocabulary
        database = build_database(HARBOUR, encode_tables(HARBOUR, TABLES, vocabulary), vocabulary)

        def decode_act(act, is_system):
            intent, _, slot, value = act
            return (intent, vocabulary.id_to_value[value] if slot < 5 else value)

        confusions = ConfusionTable(np.zeros((2, 5), int), np.zeros((1, 1), np.int32))
        super().__init__(TaskData(HARBOUR, ontology, database, confusions, decode_act), "summary")


def test_custom_schema_reuses_compiled_kernels(multiwoz):
    compute_scores(
        multiwoz, multiwoz.sample(1, None, False, np.random.default_rng(0)), get_expert_actions
    )
    signatures, task = list(kernels.update_belief_state.signatures), HarbourTask()
    boat = {"info": {"size": "large"}, "reqt": ["rent"], "book": {"hours": "2"}}
    pool = create_pool(
        task, {"boat": boat, "museum": {"info": {"topic": "fishing"}, "reqt": ["rent"]}}
    )
    assert [
        turn
        for speaker, turn in record_transcript(task, pool, get_expert_actions)
        if speaker == "system"
    ] == [
        [(acts.RECOMMEND, "bo")],
        [(acts.INFORM, "9")],
        [(acts.INFORM, "bo"), (acts.BOOK, 1)],
        [(acts.RECOMMEND, "nets")],
        [(acts.INFORM, "4")],
    ]
    assert compute_scores(task, pool, get_expert_actions)["strict_success"] == 1
    assert kernels.update_belief_state.signatures == signatures


def test_schema_over_capacity_raises_input_error():
    with pytest.raises(InputError, match="8 domains and 32 slots at most, got 9 and 1"):
        Schema((Domain("boat"),) * 9, ("size",), 20)


class SilentUser(User):
    """Sends only BYE, and terminates after `max_steps` system turns."""

    class Settings(User.Settings):
        max_steps: int = 1

    memory_type = define_record(unused=np.int8)

    def begin(self, user_state, env_indices, seeds):
        pass

    def reply(self, system_state, user_state, env_indices):
        for index in env_indices:
            acts.write_coded_acts(
                system_state[index]["user_turn"], [(acts.BYE, GENERAL, NO_SLOT, NO_VALUE)]
            )
        return system_state["steps"][env_indices] >= self.settings.max_steps


class ConstantSpace(SummarySpace):
    """Replaces every action with `request_day`."""

    def render(self, system_state, env_indices, actions):
        super().render(
            system_state, env_indices, np.isin(self.actions, "request_day") & (actions | True)
        )


def test_settings_select_custom_user_and_space():
    [silent] = compare(
        "rule", 10, domains=2, user={"name": f"{__name__}:SilentUser", "max_steps": 3}
    )
    assert (silent["turns"], silent["success"], silent["user"]["max_steps"]) == (6, 0, 3)
    # A goal of one domain may have no request or booking, and then any policy succeeds.
    [constant] = compare("rule", 10, domains=2, space=f"{__name__}:ConstantSpace")
    assert (constant["turns"], constant["success"]) == (40, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"user": "agend"}, "unknown user 'agend'. Did you mean 'agenda'"),
        ({"user": {"haste": 1}}, "unknown setting 'user.haste'"),
        ({"space": "sumary"}, "unknown space 'sumary'"),
    ],
)
def test_unknown_user_or_space_raises_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        compare("rule", 1, **settings)
