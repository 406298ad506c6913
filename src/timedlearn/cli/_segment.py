"""``timedlearn segment``: draw strokes in a window, take them from a file, or apply a model."""

import argparse
import warnings
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, check_output, note, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A window opens unless --apply is given, or --markers with -o or --save-model."
    add = parser.add_argument
    add(
        "images",
        nargs="+",
        metavar="IMAGE",
        help="a picture or a TIFF stack; with --apply, any number of them or of folders",
    )
    add("--markers", metavar="FILE", help="a picture of strokes, with one colour for each label")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="where the mask goes: .png or .tif; with --apply, a folder (default: each image's)",
    )
    add("--only", type=_options.count, metavar="LABEL", help="write this label white on black")
    add(
        "--reach",
        choices=("auto", "connected", "similar"),
        help="'similar' also finds look-alikes that no stroke touches (default: auto)",
    )
    add("--save-model", metavar="MODEL", help="also save what was learned, for --apply")
    add("--apply", metavar="MODEL", help="label each IMAGE by a saved model, with no strokes")
    add(
        "--time-limit",
        type=_options.seconds,
        default=1.0,
        metavar="SECONDS",
        help="for each stroke; a large image is segmented coarse to fine to keep it (default: 1)",
    )
    _options.add_jobs(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    # Pillow warns of large pictures, for which there is a limit of our own.
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="PIL")
    if args.apply is not None:
        from timedlearn.cli._segment_many import apply_model

        return apply_model(args)
    if len(args.images) > 1:
        raise ValueError("Strokes go on one IMAGE. To label several, give --apply MODEL.")
    _segment(args, args.images[0])
    return 0


def _segment(args: argparse.Namespace, source: str) -> None:
    from timedlearn import Segmenter, save, segmentation
    from timedlearn.cli._segment_many import check_mask_name, check_only

    for output in (args.output, args.save_model):
        check_output(output, *filter(None, (source, args.markers)))
    if args.output is not None and args.output == args.save_model:
        raise ValueError("The mask and the model need a file each; choose another name for one.")
    image, markers, colours = segmentation.read_image(source), None, {}
    if args.markers is not None:
        markers, colours = segmentation.read_strokes(args.markers, image)
        if markers.ndim < image.ndim - 1:
            remark = f"{source} holds {len(image)} images, and the strokes one: the first is used."
            warnings.warn(remark, stacklevel=1)
            image = image[0]
    if args.output is not None:
        check_mask_name(args.output, is_volume=image.ndim == 4)
    segmenter = Segmenter(
        image,
        time_limit=args.time_limit,
        n_jobs=args.jobs,
        channel_axis=-1,
        reach=args.reach or "auto",
    )

    def write(path: str | None) -> None:
        if path is not None:
            check_only(args.only, segmenter)
            mask = segmenter.labels_ if args.only is None else segmenter.labels_ == args.only
            segmentation.write_mask(path, mask, colours)
        if args.save_model is not None:
            save(segmenter, args.save_model)

    if markers is None or (args.output is None and args.save_model is None):
        segmentation.open_window(
            segmenter, image, markers, colours, source=source, output=args.output, save=write
        )
    else:
        segmenter.update(markers)
        write(args.output)
        _report(args, segmenter, colours)


def _report(args: argparse.Namespace, segmenter: Any, colours: dict[int, Any]) -> None:
    import numpy as np

    found, areas = np.unique(segmenter.labels_, return_counts=True)
    if len(found) == 1:
        note(f"{args.markers} holds one label, which fills the mask. Mark the background too.")
    regions = [
        {"label": label, "colour": "#" + bytes(colours[label]).hex(), "pixels": n}
        for label, n in zip(found.tolist(), areas.tolist(), strict=True)
    ]
    outcome, saved = segmenter.report_, ", ".join(filter(None, (args.output, args.save_model)))
    rows = [(f"label {r['label']}", f"{r['colour']}, {r['pixels']:,} pixels") for r in regions]
    rows += [("resolution", outcome.resolution), ("time", f"{outcome.elapsed:.3f} s")]
    result = {"labels": regions, "resolution": outcome.resolution, "elapsed": outcome.elapsed}
    report(args, {**result, "output": args.output}, aligned([*rows, ("saved", saved)]))
