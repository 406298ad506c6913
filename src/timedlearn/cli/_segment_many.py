"""``timedlearn segment --apply``: label many images by a saved model, going on past bad ones."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from timedlearn.cli._output import aligned, check_output, describe, note, one_line, report

_MASK_SUFFIXES = (".png", ".tif", ".tiff")
_IMAGE_SUFFIXES = (*_MASK_SUFFIXES, ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
_MASK_ENDING = "-mask"


def apply_model(args: argparse.Namespace) -> int:
    """Write a mask for each image; return the exit status, which is 1 if any has none."""
    from timedlearn import Segmenter, load

    for option in ("markers", "reach", "save_model"):
        if getattr(args, option) is not None:
            raise ValueError(f"--apply uses the model as it is, and takes no `{option}=`.")
    segmenter = load(args.apply)
    if not isinstance(segmenter, Segmenter):
        raise ValueError(f"{args.apply} holds no Segmenter. Make one with segment --save-model.")
    check_only(args.only, segmenter)
    sources = _list_images(args.images)
    targets = _name_masks(sources, args.output, is_volume=segmenter.labels_.ndim == 3)

    done, failed = [], []
    for number, (source, target) in enumerate(zip(sources, targets, strict=True), 1):
        place = one_line(f"[{number}/{len(sources)}] {source}")
        try:
            areas = _label(segmenter, source, target, args.only)
        except (ValueError, OSError, MemoryError) as error:
            note(f"{place}: skipped. {describe(error)}")
            failed.append({"image": source, "error": describe(error)})
        else:
            note(f"{place} -> {one_line(str(target))}")
            done.append({"image": source, "output": target, "labels": areas})
    rows = [("masks", f"{len(done):,} of {len(sources):,} images")]
    rows += [("skipped", str(each["image"])) for each in failed]
    report(args, {"masks": done, "skipped": failed}, aligned(rows))
    return 1 if failed else 0


def check_only(label: int | None, segmenter: Any) -> None:
    if label is not None and label not in segmenter.classes_:
        present = ", ".join(map(str, segmenter.classes_))
        raise ValueError(f"--only {label} is not among the strokes' labels: {present}.")


def check_mask_name(path: str, *, is_volume: bool) -> None:
    """Refuse, before any stroke is drawn, a name that `write_mask` would refuse after."""
    if Path(path).suffix.lower() not in _MASK_SUFFIXES[is_volume:]:
        endings = ".tif" if is_volume else ".png or .tif"
        raise ValueError(f"{path} must end in {endings}, to keep these labels exact.")


def _label(segmenter: Any, source: Path, target: Path, only: int | None) -> list[dict[str, int]]:
    import numpy as np

    from timedlearn.segmentation import read_image, write_mask

    check_output(str(target), str(source))
    labels = segmenter.predict(read_image(source))
    write_mask(target, labels if only is None else labels == only)
    found, areas = np.unique(labels, return_counts=True)
    return [{"label": label, "pixels": n} for label, n in zip(found, areas, strict=True)]


def _list_images(names: list[str]) -> list[Path]:
    """A folder stands for its pictures. Masks are left out, so that a second run is harmless."""
    paths: list[Path] = []
    for path in map(Path, names):
        inside = sorted(path.glob("[!.]*")) if path.is_dir() else None
        paths += [path] if inside is None else [p for p in inside if _is_image(p)]
    stems = {(path.parent, stem) for path in paths for stem in (path.stem, path.name)}
    masks = {(folder, stem + _MASK_ENDING) for folder, stem in stems}
    paths = [path for path in dict.fromkeys(paths) if (path.parent, path.stem) not in masks]
    if not paths:
        raise ValueError(f"There are no pictures in {', '.join(names)}.")
    return paths


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def _name_masks(sources: list[Path], output: str | None, *, is_volume: bool) -> list[Path]:
    """Name each mask after its image, in the folder `output` or else beside the image."""
    if output is not None and _is_image(Path(output)):
        if len(sources) > 1:
            raise ValueError(f"There are {len(sources)} images, so -o must name a folder.")
        check_mask_name(output, is_volume=is_volume)
        return [Path(output)]
    folders = [source.parent if output is None else Path(output) for source in sources]
    stems = Counter(zip(folders, (source.stem for source in sources), strict=True))
    ending = _MASK_ENDING + (".tif" if is_volume else ".png")
    targets = [
        folder / ((source.stem if stems[folder, source.stem] == 1 else source.name) + ending)
        for folder, source in zip(folders, sources, strict=True)
    ]
    ((target, count),) = Counter(targets).most_common(1)
    if count > 1:
        raise ValueError(f"{count} images would share the mask {target}. Do one folder at a time.")
    if output is not None:
        Path(output).mkdir(parents=True, exist_ok=True)
    return targets
