"""Measures the default preset's scores on table tasks, and how time and memory scale with rows.

python benchmarks/own_tasks.py scores OUT [ConvLab-3/data/unified_datasets/camrest/data.zip]
python benchmarks/own_tasks.py growth OUT

`scores` prints each seed, then `rule`, `three-rules` and `random`. Finished runs in OUT
are reused.
"""

import csv
import resource
import sys
import time
import zipfile
from pathlib import Path

import numpy as np

from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.tasks import open_task
from convlab_bpl.training.run_directory import SUMMARY, RunDirectory

EXAMPLES = Path(__file__).parents[1] / "examples"
SEEDS = range(5)
# (domain count, total row count)
SYNTHETIC_SIZES = ((1, 100_000), (4, 1_000), (8, 10_000))


def write_synthetic_task(directory: Path, domain_count: int, row_count: int) -> Path:
    """Write a task with columns of low and high cardinality. Even domains are bookable."""
    directory = directory / f"made-up-{domain_count}-{row_count}"
    directory.mkdir(parents=True, exist_ok=True)
    rng, table_size, blocks = np.random.default_rng(0), row_count // domain_count, []
    for domain in range(domain_count):
        columns = {
            "name": [f"place {domain} {row}" for row in range(table_size)],
            "area": [f"area {value}" for value in rng.integers(5, size=table_size)],
            f"kind{domain}": [f"kind {value}" for value in rng.zipf(1.5, table_size) % 30],
            "street": [
                f"street {value}" for value in rng.integers(1 + table_size // 10, size=table_size)
            ],
            "price": rng.lognormal(3, 0.6, table_size).round(2),
            "phone": np.where(
                rng.random(table_size) < 0.1, "", rng.integers(10**6, 10**7, table_size).astype(str)
            ),
            f"fact{domain}": [f"fact {value}" for value in rng.integers(50, size=table_size)],
        }
        with (directory / f"{domain}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        blocks.append(
            f'[domains.domain{domain}]\ntable = "{domain}.csv"\nranges = ["price"]\n'
            f'constraints = ["area", "kind{domain}", "street", "price"]\n'
            f'requests = ["phone", "fact{domain}", "price"]\n'
            + 'details = { people = [1, 2, 4], day = ["friday", "saturday"] }\n'
            * (domain % 2 == 0)
        )
    path = directory / f"{directory.name}.toml"
    path.write_text("\n".join(blocks))
    return path


def print_scores(output_directory: Path, camrest: str | None = None) -> None:
    tasks: list[dict] = [{"task": EXAMPLES / "town/town.toml"}]
    if camrest:
        zipfile.ZipFile(camrest).extract("data/CamRestDB.json", output_directory)
        tasks.append(
            {"task": EXAMPLES / "camrest.toml", "data": output_directory / "data", "goals": camrest}
        )
    for settings in tasks + [
        {"task": write_synthetic_task(output_directory, *table_size)}
        for table_size in SYNTHETIC_SIZES
    ]:
        runs = [
            RunDirectory(output_directory / f"runs/{settings['task'].stem}-{seed}")
            for seed in SEEDS
        ]
        for seed, run in zip(SEEDS, runs, strict=True):
            if not run.has_file(SUMMARY):
                train(Config.load(**settings, seed=seed, evaluations=1), run.path)
        policies = [*(str(run.path) for run in runs), "rule", "three-rules", "random"]
        for user in ("people", "agenda"):
            results = compare(policies, 1_000, user=user)
            late_count = sum(
                failure["dialogues"]
                for result in results[: len(runs)]
                for failure in result["failures"]
                if failure["cause"] == "question not answered in its turn"
            )
            scores = " ".join(f"{result['strict_success']:.3f}" for result in results)
            print(
                f"{settings['task'].stem}, {user}: {scores}; late answers: {late_count}", flush=True
            )


def print_scaling(output_directory: Path) -> None:
    compare("rule", 10, task=str(write_synthetic_task(output_directory, 1, 100)), user="people")
    for row_count in (1_000, 10_000, 100_000):
        path, start_time = write_synthetic_task(output_directory, 1, row_count), time.process_time()
        open_task(path)
        opened_time = time.process_time()
        compare("rule", 20_000, threads=1, task=str(path), user="people")
        evaluation_seconds = time.process_time() - opened_time - (opened_time - start_time)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{row_count} rows: open {opened_time - start_time:.2f} s, "
            f"evaluate {evaluation_seconds:.2f} s, peak {peak:.0f} MiB"
        )


if __name__ == "__main__":
    {"scores": print_scores, "growth": print_scaling}[sys.argv[1]](
        Path(sys.argv[2]).resolve(), *sys.argv[3:]
    )
