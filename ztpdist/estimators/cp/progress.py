"""A sign of life during a long fit."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[str], None]]:
    """A search's length is not known beforehand, so this counts up and names the stage."""
    if not shown:
        yield lambda stage: None
        return
    from tqdm import tqdm

    form, interval = "{n:,} steps [{elapsed}{postfix}]", 0.2 if sys.stderr.isatty() else 10
    with tqdm(bar_format=form, delay=1, leave=False, mininterval=interval, miniters=1) as bar:

        def tick(stage: str) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update()

        yield tick
