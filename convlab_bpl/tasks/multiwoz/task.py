"""MultiWOZ as a multi-domain task."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np

from convlab_bpl.data.multiwoz import find_combinations_file, load_data, read_combinations
from convlab_bpl.dialogues import Actor
from convlab_bpl.goals import GoalPool
from convlab_bpl.simulation.multi_domain.database import build_database, encode_tables
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.spaces.convlab2.names import COMBINATION_COUNT
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multiwoz.act_codec import ActDecoder, encode_slot
from convlab_bpl.tasks.multiwoz.agent import MultiWOZAgent
from convlab_bpl.tasks.multiwoz.sampler import ANY_HALF, build_statistics, sample_goals
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, MULTIWOZ, SLOTS
from convlab_bpl.tasks.multiwoz.values import ALIASES, ValueEncoder


class MultiWOZ(MultiDomain):
    """MultiWOZ's seven domains, with goals sampled as by ConvLab-2's goal generator.

    Args:
        data: A ConvLab-2 checkout or a directory with the data. Default: the cache.
        space: The name of the observation and action space, or `module:Class`.
        mask: Whether the space applies its action mask.
    """

    name = "multiwoz"

    def __init__(self, data: Path | None = None, space: str = "summary", mask: bool = True) -> None:
        dataset, ontology = load_data(data), MULTIWOZ.build_ontology()
        vocabulary, self.files = ontology.vocabulary, dataset.files
        # Split version 1 hashes value codes, so values must be added in this order.
        tables = encode_tables(MULTIWOZ, dataset.tables, vocabulary)
        self.statistics = build_statistics(dataset, ontology)
        database = build_database(MULTIWOZ, tables, vocabulary)
        vocabulary.add_aliases(ALIASES)
        confusions = ConfusionTable(
            self.statistics["distribution_index"][0], self.statistics["uniform_values"][0]
        )
        decoder = ActDecoder(database.schema, vocabulary)
        # Not a lambda: ConvLab-2's sampler pickles the task for its workers.
        get_combinations = partial(getattr, self, "_combinations")
        task_data = TaskData(MULTIWOZ, ontology, database, confusions, decoder, get_combinations)
        super().__init__(task_data, space, mask)

    @cached_property
    def _combinations(self) -> list[str]:
        """The act combinations of the convlab2-500 space. Their file joins `files` on first use."""
        path = find_combinations_file(self.files)
        self.files[path.name] = path
        return read_combinations(path, COMBINATION_COUNT)

    @cached_property
    def values(self) -> ValueEncoder:
        """The encoder of slot values, which tolerates other spellings."""
        return ValueEncoder(self.ontology, self.iter_known_values())

    def sample(
        self, size: int, domains: range | None, held_out: bool | None, rng: np.random.Generator
    ) -> GoalPool:
        pool = GoalPool.allocate_goals(self.ontology, size)
        count_bounds = (domains[0], domains[-1]) if domains else (0, 0)
        v1_half = ANY_HALF if held_out is None else int(held_out)
        sample_goals(self.database, self.statistics, *count_bounds, v1_half, rng, *pool.arrays)
        return pool

    def agent(self, policy: Actor) -> MultiWOZAgent:
        return MultiWOZAgent(self, self.values, policy)

    def resolve_slot_name(self, domain: str, name: str) -> str:
        slot = encode_slot(DOMAINS.index(domain) if domain in DOMAINS else None, name)
        return SLOTS[slot] if slot < len(SLOTS) else super().resolve_slot_name(domain, name)
