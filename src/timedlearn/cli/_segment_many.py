"""``timedlearn segment --apply``: label many images by a saved model, going on past bad ones."""

import argparse
from collections import Counter
from pathlib import Path

from timedlearn.cli._output import aligned, describe, note, one_line, report
from timedlearn.cli._overwrite import Output, check_outputs
from timedlearn.cli._segment_outputs import MASK_ENDING, SHARES_ENDING, Writer, read, side_outputs

_IMAGE_SUFFIXES = (
    ".png",
    ".tif",
    ".tiff",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".webp",
    ".pgm",
    ".ppm",
)


def apply_model(args: argparse.Namespace) -> int:
    """Write a mask for each image; return the exit status, which is 1 if any has none."""
    from timedlearn import Segmenter, load, segmentation

    for option in ("markers", "reach", "save_model", "add", "rgb"):
        if getattr(args, option) is not None:
            raise ValueError(f"--apply uses the model as it is, and takes no `{option}=`.")
    segmenter = load(args.apply)
    if not isinstance(segmenter, Segmenter):
        raise ValueError(f"{args.apply} holds no Segmenter. Make one with segment --save-model.")
    writer, sources = Writer(args, segmenter, {}), _list_images(args.images)
    targets = _name_masks(sources, args.output, is_volume=segmenter.labels_.ndim == 3)
    masks = [
        Output(t, "mask", t == Path(args.output or ""), segmentation.is_mask_file) for t in targets
    ]
    check_outputs(args, [*masks, *side_outputs(args, targets)], [args.apply, *sources])

    done, failed = [], []
    for number, (source, target) in enumerate(zip(sources, targets, strict=True), 1):
        place = one_line(f"[{number}/{len(sources)}] {source}")
        try:
            areas = _label(writer, source, target)
        except (ValueError, OSError, MemoryError) as error:
            note(f"{place}: skipped. {describe(error)}")
            failed.append({"image": source, "error": describe(error)})
        else:
            note(f"{place} -> {one_line(str(target))}")
            done.append({"image": source, "output": target, "labels": areas})
    writer.finish()
    rows = [("masks", f"{len(done):,} of {len(sources):,} images")]
    rows += [("skipped", str(each["image"])) for each in failed]
    report(args, {"masks": done, "skipped": failed}, aligned(rows))
    return 1 if failed else 0


def _label(writer: Writer, source: Path, target: Path) -> list[dict[str, int]]:
    import numpy as np

    file, model = read(writer.args, source), writer.segmenter
    labels = model.predict(file.values)
    writer.write(source, file, labels, target, lambda: model.predict_proba(file.values))
    found, areas = np.unique(labels, return_counts=True)
    return [{"label": label, "pixels": n} for label, n in zip(found, areas, strict=True)]


def _list_images(names: list[str]) -> list[Path]:
    """A folder stands for its pictures. Masks are left out, so that a second run is harmless."""
    paths: list[Path] = []
    for path in map(Path, names):
        inside = sorted(path.glob("[!.]*")) if path.is_dir() else None
        paths += [path] if inside is None else [p for p in inside if _is_image(p)]
    stems = {(path.parent, stem) for path in paths for stem in (path.stem, path.name)}
    masks = {(folder, stem + end) for folder, stem in stems for end in (MASK_ENDING, SHARES_ENDING)}
    paths = [path for path in dict.fromkeys(paths) if (path.parent, path.stem) not in masks]
    if not paths:
        raise ValueError(f"There are no pictures in {', '.join(names)}.")
    return paths


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def _name_masks(sources: list[Path], output: str | None, *, is_volume: bool) -> list[Path]:
    """Name each mask after its image, in the folder `output` or else beside the image."""
    from timedlearn.segmentation import check_mask_name

    if output is not None and _is_image(Path(output)):
        if len(sources) > 1:
            raise ValueError(f"There are {len(sources)} images, so -o must name a folder.")
        check_mask_name(output, is_volume=is_volume)
        return [Path(output)]
    folders = [source.parent if output is None else Path(output) for source in sources]
    stems = Counter(zip(folders, (source.stem for source in sources), strict=True))
    ending = MASK_ENDING + (".tif" if is_volume else ".png")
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
