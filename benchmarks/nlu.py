"""Scores and times an NLU. docs/language.md describes the scoring.

python benchmarks/nlu.py corpus ConvLab-2/data/multiwoz/val.json.zip
python benchmarks/nlu.py corpus ConvLab-2/data/camrest/val.json.zip --task TASK --data DIRECTORY
python benchmarks/nlu.py messages labelled.jsonl --nlu rules --errors
python benchmarks/nlu.py time examples/town/town.toml

Times are CPU times on one core. For the first start, set CONVLAB_BPL_CACHE to an empty directory.
"""

import argparse
import json
import re
import statistics
import time
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from convlab_bpl.goals.text import normalize_time
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.language.context import Context
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.language.nlu.values import Lexicon
from convlab_bpl.simulation.multi_domain.schema import OUT_OF_VOCABULARY
from convlab_bpl.tasks import open_task
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, SLOTS

# The corpus seldom labels the route of a taxi "from the hotel", though a system needs it.
REFERENCE = re.compile(r"(?i)\b(the|my|our) (hotel|restaurant|attraction|museum|college)|between")


def read_dialogues(path, task):
    """Return each dialogue as (user text, user acts, next system acts), for MultiWOZ or CamRest."""

    def read_acts(turn):
        for head, pairs in turn["dialog_act"].items():
            domain, _, intent = head.rpartition("-")
            yield from ([intent, domain or task.ontology.domains[0], *pair] for pair in pairs)

    with zipfile.ZipFile(path) as archive:
        [name] = [name for name in archive.namelist() if "/" not in name]
        data = json.loads(archive.read(name))
    if isinstance(data, list):
        logs = [[turn[key] for turn in item["dial"] for key in ("usr", "sys")] for item in data]
    else:
        logs = [item["log"] for _, item in sorted(data.items())]
    return [
        [
            (user.get("text") or user["transcript"], [*read_acts(user)], [*read_acts(system)])
            for user, system in zip(log[::2], log[1::2], strict=False)
        ]
        for log in logs
    ]


def parse_dialogues(task, nlu, dialogues):
    """Yield each user turn's text, predicted acts and labelled acts. A batch is one position."""

    def select_acts(acts):
        return {
            (
                intent,
                domain,
                slot,
                "?" if intent == "request" else normalize_time(value.lower().strip()),
            )
            for intent, domain, slot, value in Context(task).canonicalize_acts(acts)
            if slot in task.ontology.slots and intent in ("inform", "request")
        }

    contexts = [Context(task) for _ in dialogues]
    for position in range(max(map(len, dialogues))):
        pairs = zip(dialogues, contexts, strict=True)
        turns = [(*turns[position], context) for turns, context in pairs if position < len(turns)]
        results = nlu.parse_utterances([turn[0] for turn in turns], [turn[3] for turn in turns])
        for (text, labels, system_acts, context), acts in zip(turns, results, strict=True):
            yield text, select_acts(acts), select_acts(labels)
            context.track_user_turn(acts)
            # The corpus's references are not row indices.
            context.track_system_turn([act for act in system_acts if act[2] != "Ref"])


def normalize_corpus_acts(task, text, acts):
    """Yield `acts` with values as codes, omitting taxi routes that the labels leave implicit."""
    for intent, domain, slot, value in acts:
        if domain == "taxi" and slot in ("departure", "destination") and REFERENCE.search(text):
            continue
        code = OUT_OF_VOCABULARY
        if task.name == "multiwoz" and domain in DOMAINS:
            code = task.values.encode_value(DOMAINS.index(domain), SLOTS.index(slot), value)
        yield intent, domain, slot, value if code == OUT_OF_VOCABULARY else code


def score_corpus(options):
    task = open_task(options.task, options.data)
    nlu, dialogues = load_nlu(task, options.nlu), read_dialogues(options.path, task)
    start = time.process_time()
    turns = list(parse_dialogues(task, nlu, dialogues[: options.dialogues]))
    print(f"{len(turns):,} turns, {1000 * (time.process_time() - start) / len(turns):.1f} ms each")
    for scoring in ("as labelled", "normalised"):
        counts = Counter()
        for text, *act_sets in turns:
            predicted, expected = act_sets
            if scoring == "normalised":
                predicted, expected = (set(normalize_corpus_acts(task, text, a)) for a in act_sets)
            elif options.errors and predicted != expected:
                print(f"{text}\n  extra {predicted - expected}\n  missing {expected - predicted}")
            counts.update(
                correct=len(predicted & expected), predicted=len(predicted), expected=len(expected)
            )
        precision, recall = (counts["correct"] / counts[key] for key in ("predicted", "expected"))
        f1 = 2 * precision * recall / (precision + recall)
        print(f"{scoring}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")


def expand_value(value, entry):
    """Return the comparable forms of an inform act's value: a set of values, or bounds."""
    values = {cell.lower() for cell in entry.values} if entry else set()
    operator, operands = parse_constraint(value)
    if value in values:
        return [frozenset([value])]
    if operator == "between":
        return [f">={operands[0]}", f"<={operands[1]}"]
    if operator in ("=", "!="):
        return [frozenset(operands if operator == "=" else values - set(operands))]
    return [value]


def select_relevant_acts(acts, context, lexicon):
    """Return the set of acts that affect the dialogue, in a canonical form."""
    entries = {(domain.lower(), slot.lower()): e for (domain, slot), e in lexicon.slots.items()}
    current = {
        ("inform", domain.lower(), slot.lower(), value.lower())
        for domain, values in context.constraints.items()
        for slot, value in values.items()
    }
    acts = {tuple(part.lower() for part in act) for act in acts if act[0] not in ("greet", "thank")}
    acts = {
        ("inform", *act[1:3], "dontcare") if act[0] == "forget" and act[2] != "none" else act
        for act in acts
    }
    acts = {act for act in acts if act[0] not in ("affirm", "negate", "bye")} or acts
    informs = [entries[act[1:3]] for act in acts if act[0] == "inform" and act[1:3] in entries]
    relevant = set()
    for intent, domain, slot, value in acts - current or acts:
        domain_informs = [entry for entry in informs if entry.domain.lower() == domain]
        if (
            ((intent, slot) == ("inform", "none") and sum(act[1] == domain for act in acts) > 1)
            or (intent == "book" and any(entry.is_booking for entry in domain_informs))
            or (intent == "reqalts" and domain_informs)
        ):
            continue
        if intent in ("unsupported", "unclear"):
            relevant.add((intent,))
        else:
            values = expand_value(value, entries.get((domain, slot)))
            relevant.update((intent, domain, slot, form) for form in values)
    return {("unclear",)} if ("unclear",) in relevant else relevant


def score_messages(options):
    @cache
    def load_task(name):
        is_file = name.endswith(".toml")
        task = open_task(options.path.parent / name) if is_file else open_task(name, options.data)
        return load_nlu(task, options.nlu), Lexicon(task)

    counts = {}
    for line in filter(None, options.path.read_text(encoding="utf-8").splitlines()):
        row = json.loads(line)
        (nlu, lexicon), context = load_task(row["task"]), DialogueContext(**row["context"])
        context.bookings = {domain: Booking(**item) for domain, item in context.bookings.items()}
        [acts] = nlu.parse_utterances([row["text"]], [context])
        predicted, *acceptable = (
            select_relevant_acts(item, context, lexicon)
            for item in (acts, row["acts"], *row.get("alternatives", ()))
        )
        is_question = not acts or ("unclear",) in predicted
        outcome = "correct" if predicted in acceptable else "asked" if is_question else "wrong"
        counts.setdefault(row["task"], Counter())[outcome] += 1
        if options.errors and outcome != "correct":
            print(f"{outcome}: {row['text']}\n  expected {row['acts']}\n  got {acts}")
    for name, count in {**counts, "all": sum(counts.values(), Counter())}.items():
        print(
            f"{name}: {count.total()} messages, {count['asked']} got a question, {count['wrong']} "
            f"read wrongly, {1 - count['correct'] / count.total():.1%} misunderstood"
        )


def measure_times(options):
    task = open_task(options.path, options.data)
    nlu = load_nlu(task, options.nlu)
    print(f"start, with imports and the task: {time.process_time():.1f} s")
    durations = []
    # Each message has new words, so that no cache has it.
    for name in ("nephew", "neighbour", "landlord", "dentist", "cousin", "plumber", "lodger"):
        for template in ("Hi, my {} wants one for Friday. What is the address?", "not for a {}"):
            start = time.process_time()
            nlu.parse_utterances([template.format(name)], [DialogueContext()])
            durations.append(1000 * (time.process_time() - start))
    print(f"a message: median {statistics.median(durations):.0f} ms, at most {max(durations):.0f}")


if __name__ == "__main__":
    commands = {"corpus": score_corpus, "messages": score_messages, "time": measure_times}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("path", type=Path, help="a corpus, a JSON Lines file or a task")
    parser.add_argument("--nlu", default="encoder")
    parser.add_argument("--task", default="multiwoz", help="the corpus's task")
    parser.add_argument("--data", help="the directory of the task's data")
    parser.add_argument("--dialogues", type=int, help="score only the first dialogues")
    parser.add_argument("--errors", action="store_true", help="print each disagreement")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        commands[arguments.command](arguments)
