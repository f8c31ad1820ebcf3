"""The command for Shapley values."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from islay.cli.arguments import Data, FigureOutput, Json, ModelFile, ReadingArguments, given, reads_data
from islay.errors import OptionError, listing


@reads_data
def explain(
    model: ModelFile,
    data: Data,
    *,
    background: Annotated[
        str | None, Option(metavar="FILE", help="The rows to compare with, usually those of the fit. By default DATA.")
    ] = None,
    row: Annotated[int | None, Option(metavar="NUMBER", help="Explain only this row of DATA, counting from 1.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this CSV, TSV or Parquet file.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="NAME", help="Copy this column of DATA. Repeat for more.")] = None,
    plot: FigureOutput = None,
    scale: Annotated[
        str | None, Option(metavar="response|link", help="By default the prediction, or for classes the score.")
    ] = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The class whose score is explained.")] = None,
    weights: Annotated[str | None, Option(metavar="NAME", help="The background's column of weights.")] = None,
    max_background: Annotated[int, Option(help="A longer background is sampled down to this many rows.")] = 1000,
    permutations: Annotated[int, Option(help="The number of random orders, where values are sampled.")] = 512,
    std_errors: Annotated[bool, Option("--std-errors", help="Add each value's standard error.")] = False,
    seed: Annotated[int, Option(help="The seed of the sampling.")] = 0,
    as_json: Json = False,
    reading: ReadingArguments,
) -> None:
    """Split each row's prediction among the predictors, by Shapley values."""
    import pandas as pd

    from islay.cli import prediction_files, writing
    from islay.cli.fitted_model import FittedModel
    from islay.cli.terminal import say
    from islay.io.sources.folders import files_in

    writing.check_outputs([model, data, *filter(None, [background])], table=output, figure=plot)
    as_json = prediction_files.is_json(output, as_json)
    fitted, kept = FittedModel.load(model), list(dict.fromkeys(keep or ()))
    rows, copied = _read_rows(fitted, data, reading, kept)
    if background is None and len(rows) < 2:
        raise OptionError("One row has no others to be compared with. Give the training rows as --background FILE.")
    reference = _read_background(fitted, background or data, reading, weights)
    rows.index = copied.index = pd.RangeIndex(1, len(rows) + 1)
    if row is not None:
        if not 1 <= row <= len(rows):
            raise OptionError(f"--row must be from 1 to {len(rows):,}, not {row}.")
        rows, copied = rows.loc[[row]], copied.loc[[row]]
    options: dict[str, Any] = {"max_background": max_background, "n_permutations": permutations, "random_state": seed}
    if not fitted.design.inputs.by_name:  # the model takes columns by position, so it must get no others
        options["sample_weight"] = None if weights is None else reference[weights]
        rows, reference = (table.drop(columns=[*kept, weights], errors="ignore") for table in (rows, reference))
    estimator: Any = fitted.estimator
    values = estimator.explain(
        rows, reference, **given(scale=scale, positive=positive, sample_weight=weights) | options
    )

    parts = [values, values.std_errors.add_prefix("std_error_")] if std_errors else [values]
    if fitted.classes is not None and len(fitted.classes) > 2:
        parts.insert(0, values.explained_class.rename("explained_class"))
    results = pd.concat(parts, axis=1)
    # A predictor's own name heads its Shapley values.
    copied = copied.rename(columns={name: f"value_{name}" for name in kept if name in results})
    table = pd.concat([copied, results], axis=1)
    if table.columns.has_duplicates:
        raise OptionError(f"Two columns would be called {listing(table.columns[table.columns.duplicated()])}.")
    writing.write_results(None, None, values.plot, plot)
    has_types = all(map(prediction_files.is_parquet, files_in(data)))
    untyped = () if has_types else list(copied)
    prediction_files.write_tables(iter([table.reset_index(drop=True)]), output, as_json, untyped, "Shapley values")
    for note in [*values.notes, *([] if background else ["The rows of DATA are their own background."])]:
        say(note)


def _read_rows(fitted: Any, data: str, reading: ReadingArguments, kept: list[str]) -> tuple[Any, Any]:
    """Return the rows to explain, and the columns of --keep as they are written."""
    from islay.cli.reading import columns_for_model, read_columns
    from islay.data.table import as_table, without
    from islay.design.inputs import require_columns

    inputs = fitted.design.inputs
    typed = [*(inputs.names or ()), *reading.get("numeric", ()), *reading.get("text", ())]
    reading = {"totals": "keep", **reading, "copied": without(kept, typed)}  # so that results line up with the file
    table = read_columns(data, *columns_for_model(fitted.design, reading, kept))
    require_columns(kept, as_table(table), OptionError, "--keep names")
    return table, table[kept]


def _read_background(fitted: Any, source: str, reading: ReadingArguments, weights: str | None) -> Any:
    """Read the model's columns, and those of the weights. The fit's own weights are read if the file has them."""
    from islay.cli.reading import columns_for_model, read_columns
    from islay.data.table import as_table
    from islay.design.inputs import require_columns

    names, others, typed = columns_for_model(fitted.design, reading, [weights] if weights else [])
    table = read_columns(source, names, others or fitted.weight_column is not None, typed)
    require_columns([weights] if weights else [], as_table(table), OptionError, "--weights names")
    return table
