"""The light client is these same files with fewer libraries. This explains what fails for lack of one."""

from collections.abc import Iterator
from contextlib import contextmanager


class NeedsFullPackageError(ModuleNotFoundError):
    """A library is missing that the full package would have brought."""


@contextmanager
def explaining_missing_libraries() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise NeedsFullPackageError(
            f"this needs the full streamthresh package, since {error.name} is not installed. "
            "The light client only subscribes, sends and gives orders. In a checkout, run "
            "`pip uninstall streamthresh-client && pip install .`",
            name=error.name,
        ) from error
