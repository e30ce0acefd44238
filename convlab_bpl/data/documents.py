"""Reads the documents of JSON, JSON Lines and zip files, and validates their keys and scalars."""

import json
import math
import re
import reprlib
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from convlab_bpl.errors import InputError

MAX_BYTES = 2**30
# The dialogue files of published corpora, whose archives also contain databases and an ontology.
_CORPUS_FILES = ("data.json", "dialogues.json")
_NON_WHITESPACE = re.compile(r"\S")


def read_documents(
    path: Path, convert_turns: Callable[[list[Any]], list[Any]] = lambda turns: []
) -> Iterator[Any]:
    """Yield each JSON document of the file at `path`.

    The turns are 90% of a corpus, so `convert_turns` replaces each MultiWOZ dialogue's `log`
    during parsing. By default the turns are discarded.
    """

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = build_unique_dict(pairs)
        if is_dialogue(fields):
            fields["log"] = convert_turns(fields["log"])
        elif {"dialogue_id", "turns"} <= fields.keys():  # ConvLab-3's unified format
            del fields["turns"]
        return fields

    decoder = json.JSONDecoder(object_pairs_hook=build_object)
    for text in _read_texts(path):
        position = 0
        while start := _NON_WHITESPACE.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            yield document


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert each error from reading `path` to an InputError that names the file."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON or JSON Lines: {error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a goal file") from None
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def is_dialogue(fields: dict[str, Any]) -> bool:
    """Return whether a JSON object is a dialogue of the MultiWOZ corpus."""
    return "goal" in fields and isinstance(fields.get("log"), list)


def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise InputError for a duplicate key, which `json` accepts."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(duplicate, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"duplicate key {duplicate!r} in one object")
    return fields


def as_text(value: Any, field: str) -> str:
    """Convert a JSON scalar to a slot value: true is `yes`, and 2.0 is `2`. Errors name `field`."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return str(value).removesuffix(".0")
    if isinstance(value, str):
        return value
    raise InputError(f"{field} should be text or a number, got {reprlib.repr(value)}")


def _read_texts(path: Path) -> Iterator[str]:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            _check_size(path.stat().st_size)
            yield file.read(MAX_BYTES).decode("utf-8-sig")
        return
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if re.fullmatch(r"[^.].*\.jsonl?", PurePosixPath(member.filename).name.lower())
        ]
        corpus_members = [m for m in members if PurePosixPath(m.filename).name in _CORPUS_FILES]
        _check_size(sum(member.file_size for member in corpus_members or members))
        for member in corpus_members or members:
            # file_size may be forged, and only these two methods bound what read() decompresses.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(
                    "expected zip compression method 0 (stored) or 8 (deflate), "
                    f"got {member.compress_type}"
                )
            with archive.open(member) as file:
                yield file.read(member.file_size).decode("utf-8-sig")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"the content has {size:,} bytes, and the limit is {MAX_BYTES:,}")
