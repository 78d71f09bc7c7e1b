"""A sign of life during a long fit."""

import sys
import threading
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
    with tqdm(bar_format=form, delay=1, leave=False, mininterval=interval, miniters=0) as bar:

        def tick(stage: str) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update()

        def keep_time() -> None:
            while not done.wait(1):  # Compiling a kernel takes seconds, and is no step.
                bar.update(0)

        done = threading.Event()
        threading.Thread(target=keep_time, daemon=True).start()
        try:
            yield tick
        finally:
            done.set()
