"""What ``timedlearn segment`` reads and writes for each image: mask, probabilities and objects."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from timedlearn.cli._overwrite import Output

MASK_ENDING, SHARES_ENDING = "-mask", "-probabilities"


def read(args: argparse.Namespace, source: str | Path) -> Any:
    """Read an image, with the pixel size that the user gave in place of the file's."""
    from timedlearn.segmentation import read_image_file

    file = read_image_file(source)
    if args.spacing is None:
        return file
    rank = file.values.ndim - 1
    if len(args.spacing) not in (1, rank) or not all(0 < side < 1e30 for side in args.spacing):
        raise ValueError(f"--spacing needs one positive size, or {rank}: one for each axis.")
    return file._replace(sides=(rank * tuple(args.spacing))[:rank], unit="")


def side_outputs(args: argparse.Namespace, masks: Sequence[str | Path]) -> list[Output]:
    """List the files that are written beside `masks`."""
    shares = [Output(_shares_name(mask), "image", False) for mask in masks if args.probabilities]
    return [*shares, Output(args.objects, "table of objects", is_earlier=_is_objects_table)]


class Writer:
    """Writes each image's files, and gathers the objects of all into one table."""

    def __init__(self, args: argparse.Namespace, segmenter: Any, colours: dict[int, Any]) -> None:
        import numpy as np

        self.args, self.segmenter, self._colours = args, segmenter, colours
        self._tables: list[Any] = []
        self._measured = classes = segmenter.classes_.tolist()
        if args.only is not None:
            if args.only not in classes:
                present = ", ".join(map(str, classes))
                raise ValueError(f"--only {args.only} is not among the strokes' labels: {present}.")
            self._measured = [args.only]
        elif args.objects is not None and len(classes) > 1:  # the commonest is the background
            classes.remove(max(classes, key=lambda k: np.count_nonzero(segmenter.labels_ == k)))

    def write(
        self, source: Any, file: Any, labels: Any, mask: Any, shares: Callable[[], Any]
    ) -> None:
        from timedlearn.segmentation import find_objects, write_mask, write_probabilities

        only = self.args.only
        if mask is not None:
            write_mask(mask, labels if only is None else labels == only, self._colours, file)
        if self.args.probabilities:  # under the name that was checked, wherever a window saves
            is_batch = self.args.apply is not None
            named = mask if is_batch else self.args.output or source
            write_probabilities(_shares_name(named), shares(), file)
        for label in self._measured if self.args.objects is not None else ():
            table = find_objects(labels == label, file.values, file.spacing)[1].reset_index()
            table.insert(0, "label", label)
            table.insert(0, "image", str(source))
            self._tables.append(table.assign(unit=file.unit if file.spacing else "pixel"))

    def finish(self) -> None:
        import pandas as pd

        from timedlearn.io import write_table

        if self._tables:
            write_table(self.args.objects, pd.concat(self._tables, ignore_index=True))


def _shares_name(mask: str | Path) -> Path:
    path = Path(mask)
    return path.with_name(f"{path.stem.removesuffix(MASK_ENDING)}{SHARES_ENDING}.tif")


def _is_objects_table(path: str) -> bool:
    with open(path, "rb") as file:
        return b"image,label,object,area" in file.read(32).replace(b"\t", b",")
