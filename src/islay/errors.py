"""What islay raises and warns with. Every message names the cause and the remedy."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_LISTED_PROBLEMS = 30


class IslayError(Exception):
    """The base of every error that input or options can cause."""


class DataError(IslayError, ValueError):
    """The table, array or data file cannot be used as it is."""


class InputTypeError(IslayError, TypeError):
    """An argument is the wrong kind of object."""


class FormulaError(IslayError, ValueError):
    """The formula cannot be read or does not suit the table."""


class OptionError(IslayError, ValueError):
    """An option is unknown or has a value that it cannot take."""


class NotSeparableError(DataError):
    """No hyperplane separates the classes."""


class ModelFileError(IslayError, ValueError):
    """The file is not a whole islay model."""


class WriteError(IslayError, ValueError, OSError):
    """The file could not be written; whatever stood there is unchanged."""


class IslayWarning(UserWarning):
    """The work went on, under an assumption that the user should know of."""


class ConvergenceWarning(IslayWarning):
    """A solver stopped before it reached its tolerance."""


class UnseenLevelWarning(IslayWarning):
    """New rows have a level that the fit did not see, which counted as the average level."""


class SeparationWarning(IslayWarning):
    """Some predictors tell classes apart without error, so their coefficients have no finite estimate."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names for a message; `repr` keeps control characters out of the terminal."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str], kind: str) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"The {kind} are {listing(by_lower_case.values(), most=20)}."


def counted(count: int, noun: str) -> str:
    """'1 row', '2,500 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def map_reporting_all(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply a function to each item. If any raise DataError, raise one that lists them all."""
    results, messages = [], []
    for item in items:
        try:
            results.append(function(item))
        except DataError as error:
            messages.append(str(error))
    if len(messages) > 1:
        listed = [f"\n- {message}" for message in messages[:_MAX_LISTED_PROBLEMS]]
        rest = f"\n- And {len(messages) - len(listed):,} more." * (len(messages) > len(listed))
        raise DataError(f"The table has {len(messages):,} problems:{''.join(listed)}{rest}")
    if messages:
        raise DataError(messages[0])
    return results
