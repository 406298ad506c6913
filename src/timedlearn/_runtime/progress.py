"""The one progress bar. It writes to standard error, and imports tqdm only if it is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress(
    title: str, total: float | None, *, unit: str, shown: bool = True, done: float = 0
) -> Iterator[Callable[..., None]]:
    """Yield ``report(done, **figures)``, which moves the bar to `done` and shows the figures.

    `total` is None if the end is unknown. `unit` names what is counted; "s" is seconds.
    """
    if not shown:
        yield lambda done, **figures: None
        return

    from tqdm import tqdm

    layouts = {"s": "{l_bar}{bar}| {n:.1f}/{total:.3g} s{postfix}", "%": "{l_bar}{bar}|{postfix}"}
    layout = layouts.get(unit) if total else None
    with tqdm(
        desc=title, total=total, initial=done, unit=unit, bar_format=layout, miniters=0
    ) as bar:

        def report(done: float, **figures: Any) -> None:
            bar.set_postfix_str(", ".join(f"{k}={v}" for k, v in figures.items()), refresh=False)
            bar.update((done if total is None else min(done, total)) - bar.n)

        yield report
