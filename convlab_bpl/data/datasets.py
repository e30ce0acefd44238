"""The published datasets: their sources, their SHA-256 hashes and their layouts under `--data`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from convlab_bpl.data.cache import Dataset
from convlab_bpl.data.github import GitHubDataset
from convlab_bpl.data.wheel import WheelDataset
from convlab_bpl.errors import InputError

# ConvLab 3.0.1 has the same files, but only as a source distribution, whose setup.py pip would run.
_MULTIWOZ = WheelDataset(
    name="multiwoz",
    repository="thu-coai/ConvLab-2",
    requirement="convlab==3.0.0.dev20221130",
    wheel_sha256="9321038b7e193660e3c8110eeb940d7fe33bc90eb14abfe7d6afac81be815f7b",
    source_directory="convlab/human_eval",
    files={
        "db/attraction_db.json": (
            "2aacc620af4025f1eada5ec83057a866f8e8b72b529f71d2f8bf93bcdd8f8751"
        ),
        "db/hospital_db.json": "51282ab30346d4e826fbdf6a668d346f4b1e72425190d62048a7c471ffba5020",
        "db/hotel_db.json": "972bbd65beada7c64f0b87322c694fd9173b46cf8e61ca3bbe951717ac1d1662",
        "db/police_db.json": "d9c2b200fa2dd61b04ce2fe520b0b79dfa68d8b895806cfec6e8a8d3cffa9193",
        "db/restaurant_db.json": (
            "7864b4e36027af0907d6afe9ed962fecd6c6966cd626b8ae9341708a04ea201a"
        ),
        "db/taxi_db.json": "4305d9410d8674313ea1e227c3f9bfa5f15ff0bb2a4976d9ab8d656aa558ee23",
        "db/train_db.json": "4818e735bae20690f6d0d06bb2ae8eec1981c0b680258a970dc01c9073f3fec9",
        "goal/goal_model.pkl": "a2bfba433f50696cf77b4ee04df2b72573802f2fd3ff0d7ed39ef10e9ebb9a71",
    },
)
# The act combinations of the convlab2-500 space.
_COMBINATIONS = GitHubDataset(
    name="convlab2-500",
    repository="thu-coai/ConvLab-2",
    commit="b014b81fcb1ff74f54681917eee39c14c87af3e5",
    licence_file="LICENSE",
    licence_sha256="c71d239df91726fc519c6eb72d318ec65820627232b2f796219e87dcf35d0ab4",
    source_directory="data/multiwoz",
    files={
        "da_slot_cnt.json": "480e92da372dad50fcd2f5abaac1ba89a78861071186e33f51f4ec9dcbf2fc2a",
    },
)
# MultiWOZ 2.1's dialogues, with ConvLab-2's user acts and spans.
_DIALOGUES = replace(
    _COMBINATIONS,
    name="multiwoz-dialogues",
    files={
        "val.json.zip": "25ddfd4d0b01304012b54e2d98caa038c91d95295c4b519cc721b9b616f506dc",
        "test.json.zip": "438deb6ff5402cef5ff29cc0d5a10db818c1e9142727c1d631e71b563c66a5b4",
    },
)
# The `files` of a single-domain task are its knowledge base, goals and dictionary, in that order.
_MOVIE = GitHubDataset(
    name="movie",
    repository="MiuLab/TC-Bot",
    commit="071a5a08dc85dc80adf51284d6f15f2b491098be",
    licence_file="LICENSE",
    licence_sha256="41b6ea67664c0547ca5b7ad872b70700363e13cf4b2fe74f35652655ce5a4dc8",
    source_directory="src/deep_dialog/data",
    files={
        "movie_kb.1k.p": "caaca706bde2c4be0de4289e0429ebf395d9d86322db2f35477722d107c03c66",
        "user_goals_first_turn_template.part.movie.v1.p": (
            "cb8e4bf552f3be399c0d4aa2cefc954e45ea6da57555c1235fbc063f990eb091"
        ),
        "dicts.v3.p": "dcfb95aeb4bc29222720d4027e139765e874d89d413f1525138452433c1aa0a8",
    },
)
_RESTAURANT = GitHubDataset(
    name="restaurant",
    repository="xiul-msr/e2e_dialog_challenge",
    commit="05de23b4488350cb963dfc5592f27821e5171470",
    licence_file="Human Dialogue Dataset License Terms.txt",
    licence_sha256="50059f9da000541a9df604d54956688f12b48b0fcfc9c9e2d1b6291f366ac013",
    is_restricted=True,
    source_directory="system/src/deep_dialog/data_restaurant",
    files={
        "restaurant.kb.nondup.v1.p": (
            "0c935427f8fd7fdc2c22d03f400b22ff1e337dd7b92cbc3bec282f88ead59aab"
        ),
        "user_goals_first.v1.p": (
            "4a3be174f8bc6b2138668525669ae692c9527eb171ba0d1e60c9beb3913b8fa7"
        ),
        "slot_dict.v2.p": "7a4abc12b6503fd35f5aab6ac0dbfdb9666d52cc537e36043e440e05fd5ae394",
    },
)
_TAXI = replace(
    _RESTAURANT,
    name="taxi",
    source_directory="system/src/deep_dialog/data_taxi",
    files={
        "taxi.kb.v2.nondup.p": "36fe114b3e63549765554350a83ebc32cc30f57c5a87a81227238d5845dbbc84",
        "user_goals_first.v4.p": (
            "25d98ec570bfae86818b1e2e86bcc67ad8909d3d1bdbf64a8c818e8e4b5147a0"
        ),
        "slot_dict.v1.p": "27008daaf83c2fb05ae72ccadc12f3aaa035f822642fa7f2bc6bce0ff71b2ee1",
    },
)

DATASETS: dict[str, Dataset] = {
    dataset.name: dataset
    for dataset in (_MULTIWOZ, _MOVIE, _RESTAURANT, _TAXI, _COMBINATIONS, _DIALOGUES)
}


def find_data_directory(root: Path, layouts: Sequence[str], names: Sequence[str]) -> Path | None:
    """Return the first directory that contains all of `names`: `root`, then `root / layout`.

    A layout is the path to the data inside a checkout, or inside a copy of the cache.
    """
    directories = (root / layout for layout in (".", *layouts))
    return next((path for path in directories if all((path / n).exists() for n in names)), None)


def find_single_domain_directory(task_name: str, root: Path | None) -> Path:
    """Return the directory of the movie, restaurant or taxi data, under `root` or in the cache."""
    dataset = DATASETS[task_name]
    # A copy of the cache, a checkout of the challenge, and a checkout of TC-Bot.
    layouts = (task_name, f"system/src/deep_dialog/data_{task_name}", "src/deep_dialog/data")
    if root and (directory := find_data_directory(root, layouts, list(dataset.files))):
        return directory
    if not root and dataset.is_cached():
        return dataset.cache_directory
    raise InputError(
        f"no {task_name} data in {root or 'the cache'}. Run `convlab-bpl data get {task_name}`, "
        f"or pass as --data a checkout of {dataset.repository} "
        f"or a directory with {', '.join(dataset.files)}"
    )
