"""The tables of a human evaluation study: BPL's table 5, SDPL's table 4, and comments."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, TypeAlias

from convlab_bpl.report.cells import (
    describe_best,
    format_count,
    make_count_cell,
    make_mean_cell,
    make_p_value_cell,
    mark_best,
)
from convlab_bpl.report.formats import MISSING_CELL, Cell, Table
from convlab_bpl.report.statistics import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_fisher_p_value,
    compute_mean_difference_p_value,
    compute_sign_test_p_value,
    compute_wilson_interval,
)
from convlab_bpl.study.storage import VOTES_PER_PAIR, StudyFile
from convlab_bpl.study.verdict import Verdict

Answer: TypeAlias = dict[str, Any]
Answers: TypeAlias = Sequence[Answer]

_SCORE_BOUNDS = 1, 5
_OUTCOMES = "win", "draw", "lose"


def build_study_tables(study: StudyFile, title: str) -> Iterator[Table]:
    """Yield the tables of one study."""
    answers, methods = study.get_answers(), study.design["methods"]
    commented_answers = [answer for answer in answers if answer["comment"].strip()]
    if study.design["mode"] == "talk":
        yield from _build_talk_tables(title, methods, answers)
        header = ["method", "outcome", "rated", "comment"]
        comments = sorted(map(_format_talk_comment, commented_answers), key=lambda row: row[0])
    else:
        votes = [answer for answer in answers if answer["counted"]]
        identical_counts = Counter(pair["method"] for pair in study.get_identical_pairs())
        for aspect in ("quality", "success"):
            yield _build_comparison_table(title, methods, votes, identical_counts, aspect)
        header = ["A", "B", "better quality", "more success", "comment"]
        comments = [_format_pair_comment(answer, methods[0]) for answer in commented_answers]
    if comments:
        rows = [[Cell(text) for text in row] for row in comments]
        yield Table(f"{title}: comments", header, rows, has_text_column=True)


def _format_talk_comment(answer: Answer) -> list[str]:
    outcome = "gave up" if answer["gave_up"] else "success" if answer["success"] else "failure"
    return [answer["method"], outcome, f"{answer['score']} of 5", answer["comment"]]


def _format_pair_comment(answer: Answer, reference_method: str) -> list[str]:
    """Return a comment row, with the methods in the order displayed to the participant."""
    methods = [reference_method, answer["method"]][:: -1 if answer["swapped"] else 1]
    winners = {"win": reference_method, "draw": "neither", "lose": answer["method"]}
    return [*methods, winners[answer["quality"]], winners[answer["success"]], answer["comment"]]


def _format_participant_count(answers: Answers) -> str:
    return format_count(len({answer["participant"] for answer in answers}), "participant")


def _make_proportion_cell(outcomes: Sequence[bool]) -> Cell:
    if not outcomes:
        return MISSING_CELL
    proportion, (low, high) = fmean(outcomes), compute_wilson_interval(sum(outcomes), len(outcomes))
    return Cell(f"{proportion:.2f} ({low:.2f} to {high:.2f})", proportion, low, high)


def _build_talk_tables(title: str, methods: Sequence[str], answers: Answers) -> Iterator[Table]:
    yield _build_rating_table(f"{title}: all goals", methods, answers)
    domain_counts = sorted({answer["domains"] for answer in answers})
    for domain_count in domain_counts if len(domain_counts) > 1 else ():
        subset = [answer for answer in answers if answer["domains"] == domain_count]
        yield _build_rating_table(f"{title}: {domain_count}-domain goals", methods, subset)
    if evaluated_answers := [answer for answer in answers if answer["verdict"]]:
        yield _build_verdict_table(f"{title}: the simulator's verdicts", methods, evaluated_answers)


def _build_rating_table(title: str, methods: Sequence[str], answers: Answers) -> Table:
    answers_by_method = _group_by_method(methods, answers)
    rows = [
        [
            Cell(method),
            make_count_cell(len(method_answers)),
            make_count_cell(sum(answer["gave_up"] for answer in method_answers)),
            _make_proportion_cell([answer["success"] for answer in method_answers]),
            make_mean_cell([answer["score"] for answer in method_answers], 2, _SCORE_BOUNDS),
        ]
        for method, method_answers in answers_by_method.items()
    ]
    rows.sort(key=lambda row: -(row[3].value or 0))
    marked_rows = mark_best(rows, max_columns=[3, 4])
    note = (
        f"{_format_participant_count(answers)}. 95% intervals over dialogues: Wilson's for "
        "success, and t for the score. Each pair of methods is compared by Fisher's exact test of "
        "success and Welch's test of the score (the exact permutation test if neither method's "
        "scores vary), with Holm's correction over all these tests."
    )
    finding = describe_best(marked_rows, 3, "Highest success")
    finding += describe_best(marked_rows, 4, "Highest score") + _describe_pairwise_tests(
        answers_by_method, success=compute_fisher_p_value, score=compute_mean_difference_p_value
    )
    header = ["method", "dialogues", "gave up", "success", "score"]
    return Table(title, header, marked_rows, note, finding)


def _build_verdict_table(title: str, methods: Sequence[str], answers: Answers) -> Table:
    answers = [answer | {"served": answer["verdict"] == Verdict.SERVED} for answer in answers]
    answers_by_method, rows = _group_by_method(methods, answers), []
    for method, method_answers in answers_by_method.items():
        confusion_matrix = Counter((a["success"], a["served"]) for a in method_answers)
        failure_counts = Counter(a["verdict"] for a in method_answers if not a["served"])
        rows.append(
            [
                Cell(method),
                make_count_cell(len(method_answers)),
                _make_proportion_cell([answer["served"] for answer in method_answers]),
                make_count_cell(confusion_matrix[True, False]),
                make_count_cell(confusion_matrix[False, True]),
                Cell(", ".join(f"{cause} ({n})" for cause, n in failure_counts.most_common())),
            ]
        )
    rows.sort(key=lambda row: -(row[2].value or 0))
    marked_rows = mark_best(rows, max_columns=[2])
    agreement_count = sum(answer["success"] == answer["served"] for answer in answers)
    finding = (
        describe_best(marked_rows, 2, "Most often served")
        + _describe_pairwise_tests(answers_by_method, served=compute_fisher_p_value)
        + f" Mark and verdict agree on {agreement_count:,} of "
        f"{format_count(len(answers), 'dialogue')}."
    )
    note = (
        "Served: the final bookings and answers fit the goal, with Wilson's 95% interval. Only "
        "marked: the participant said success, and the simulator did not. Only served: the "
        "reverse. Fisher's exact test of each pair of methods, with Holm's correction."
    )
    header = ["method", "judged", "served", "only marked", "only served", "faults"]
    return Table(title, header, marked_rows, note, finding, has_text_column=True)


def _group_by_method(methods: Sequence[str], answers: Answers) -> dict[str, Answers]:
    return {m: [answer for answer in answers if answer["method"] == m] for m in methods}


def _describe_pairwise_tests(
    answers_by_method: Mapping[str, Answers], **tests: Callable[..., float | None]
) -> str:
    """Test each pair of methods. Each keyword of `tests` is the answer field that it compares."""
    claims, p_values = [], []
    for key, compute_p_value in tests.items():
        samples = {m: [a[key] for a in group] for m, group in answers_by_method.items() if group}
        for higher, lower in combinations(sorted(samples, key=lambda m: -fmean(samples[m])), 2):
            claims.append(f"{higher} is above {lower} on {key}")
            p_values.append(compute_p_value(samples[higher], samples[lower]))
    if not claims:
        return "No test: fewer than 2 methods have answers."
    return _describe_significant_claims(claims, apply_holm_correction(p_values))


def _describe_significant_claims(claims: Sequence[str], p_values: Sequence[float | None]) -> str:
    significant_claims = [
        claim
        for claim, p in zip(claims, p_values, strict=True)
        if p is not None and p < SIGNIFICANCE_LEVEL
    ]
    summary = "; ".join(significant_claims) or "no difference is shown"
    return f"At p < {SIGNIFICANCE_LEVEL}, {summary}."


def _build_comparison_table(
    title: str, methods: Sequence[str], votes: Answers, identical_counts: Counter[str], aspect: str
) -> Table:
    """Compare `methods[0]` with each other method on `aspect`.

    Args:
        identical_counts: For each other method, the number of pairs with identical dialogues.
    """
    reference_method, *other_methods = methods
    rows, claims, p_values, untested_notes = [], [], [], []
    for method, method_votes in _group_by_method(other_methods, votes).items():
        vote_counts = Counter(vote[aspect] for vote in method_votes)
        pair_counts = _count_pair_outcomes(method_votes, aspect)
        pair_counts["draw"] += identical_counts[method]
        win_count, loss_count = pair_counts["win"], pair_counts["lose"]
        rows.append(
            [
                Cell(f"{reference_method} against {method}"),
                *(make_count_cell(pair_counts[outcome]) for outcome in (*_OUTCOMES, "open")),
                make_count_cell(identical_counts[method]),
                *(make_count_cell(vote_counts[outcome]) for outcome in _OUTCOMES),
                _make_proportion_cell([True] * win_count + [False] * loss_count),
            ]
        )
        verb = "beats" if win_count > loss_count else "loses to"
        claims.append(f"{reference_method} {verb} {method}")
        p_values.append(compute_sign_test_p_value(win_count, loss_count))
        if p_values[-1] is None:
            has_judged_pair = pair_counts["draw"] > identical_counts[method]
            reason = "has a winner" if has_judged_pair else f"has {VOTES_PER_PAIR} votes"
            untested_notes.append(
                f"No test against {method}: no pair {reason}. Votes on {reference_method}: "
                + ", ".join(f"{vote_counts[outcome]:,} {outcome}" for outcome in _OUTCOMES)
                + "."
            )
    p_values = apply_holm_correction(p_values)
    rows = [[*row, make_p_value_cell(p)] for row, p in zip(rows, p_values, strict=True)]
    has_tests = len(untested_notes) < len(rows)
    findings = [_describe_significant_claims(claims, p_values)] * has_tests + untested_notes
    note = (
        f"{_format_participant_count(votes)}. Wins and losses are those of {reference_method}. A "
        f"pair is open until it has {VOTES_PER_PAIR} votes, and then goes to the majority; with "
        "none, it is a draw. Identical: the draws whose two dialogues are the same, which nobody "
        "judges. Votes: the individual votes, including those on open pairs. The share, its 95% "
        "Wilson interval and the sign test count only pairs won and lost. p has Holm's correction "
        "over this table."
    )
    vote_columns = (f"votes: {outcome}" for outcome in _OUTCOMES)
    header = ["pair", *_OUTCOMES, "open", "identical", *vote_columns, "share won", "p"]
    title = f"{title}: {reference_method} against each other method, on {aspect}"
    return Table(title, header, rows, note, " ".join(findings))


def _count_pair_outcomes(votes: Answers, aspect: str) -> Counter[str]:
    votes_by_goal = defaultdict(list)
    for vote in votes:
        votes_by_goal[vote["goal"]].append(vote[aspect])
    return Counter(map(_find_majority, votes_by_goal.values()))


def _find_majority(votes: Sequence[str]) -> str:
    if len(votes) < VOTES_PER_PAIR:
        return "open"
    [(outcome, count)] = Counter(votes).most_common(1)
    return outcome if 2 * count > len(votes) else "draw"
