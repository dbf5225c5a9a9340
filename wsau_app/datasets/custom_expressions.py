"""The custom expressions of a directory, stored in `expressions.json` beside its label table."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.core.paths import RESOURCE_DIRECTORY
from wsau_app.learning.knowledge import (
    ExpressionPriors,
    Knowledge,
    ProbabilityInterval,
    load_knowledge,
)
from wsau_app.storage.files import replace_atomically
from wsau_app.storage.sheets import MISSING_VALUES
from wsau_app.storage.versioned_json import JsonFormat, OtherKindError, convert_read_errors

EXPRESSIONS_FILE_NAME = "expressions.json"
_FORMAT = JsonFormat("wsau expressions")
_MAX_NAME_LENGTH = 40
# These have another meaning in a label table or a model file.
_RESERVED_NAMES = {*MISSING_VALUES, "votes", "name"}


def load_preset_expressions() -> ExpressionPriors:
    pain = load_knowledge("pain")
    additional = load_knowledge(RESOURCE_DIRECTORY / "knowledge" / "more.toml")
    return {**pain.expressions, **additional.expressions}


def describe_name_error(name: str, built_in_names: Iterable[str]) -> str:
    """Why a custom expression cannot be called `name`, or '' if it can."""
    if name in built_in_names:
        return f"There is an expression called {name} already."
    is_well_formed = name.isprintable() and "/" not in name and len(name) <= _MAX_NAME_LENGTH
    if name in _RESERVED_NAMES or not is_well_formed:
        return f"Choose another name, of up to {_MAX_NAME_LENGTH} letters and with no slash."
    return ""


def read_custom_expressions(directory: Path) -> ExpressionPriors:
    path = directory / EXPRESSIONS_FILE_NAME
    if not os.path.isfile(path):
        return {}
    with convert_read_errors(path, "not a readable list of expressions"):
        try:
            table = dict(_FORMAT.parse(path.read_bytes())["expressions"])
        except OtherKindError:
            return {}  # another program's file
    return Knowledge.from_table(table, path).expressions if table else {}


def write_custom_expressions(directory: Path, expressions: ExpressionPriors) -> None:
    path = directory / EXPRESSIONS_FILE_NAME
    if path.exists() and not _FORMAT.matches_file(path):
        raise WsauError(f"{path}: is another program's file; move it to add expressions here")
    table = Knowledge("", expressions, ()).to_table()
    content = {"expressions": {name: table[name] for name in expressions}}
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(_FORMAT.serialize(content, indent=1) + "\n")


def merge_custom_expressions(knowledge: Knowledge, data: Iterable[Path]) -> Knowledge:
    """Add the custom expressions of each directory in `data`, and of each table's directory."""
    expressions: dict[str, Mapping[int, ProbabilityInterval]] = {}
    for path in data:
        directory = path if path.is_dir() else path.parent
        for name, intervals in read_custom_expressions(directory).items():
            if expressions.get(name, intervals) != intervals:
                raise WsauError(
                    f"{directory / EXPRESSIONS_FILE_NAME}: another directory defines "
                    f"the expression '{name}' with different AUs"
                )
            expressions[name] = intervals
    return knowledge.merge_expressions(expressions)
