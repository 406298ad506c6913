"""``timedlearn segment``: draw strokes in a window, take them from a file, or apply a model."""

import argparse
import warnings
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, note, report
from timedlearn.cli._overwrite import Output, check_outputs

_SAME_COLOUR = 32  # of 255, in each channel


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A window opens unless --apply is given, or --markers with an output."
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
        "--objects",
        metavar="FILE",
        help="a table of the things of each label but the background, or of --only",
    )
    add("--probabilities", action="store_true", help="write NAME-probabilities.tif by each mask")
    add(
        "--add",
        nargs=2,
        action="append",
        metavar=("IMAGE", "STROKES"),
        help="learn from another image's strokes too; may be repeated",
    )
    add(
        "--spacing",
        type=float,
        nargs="+",
        metavar="SIZE",
        help="of a pixel along [z] y x (default: the file's)",
    )
    add(
        "--rgb",
        action=argparse.BooleanOptionalAction,
        help="whether the channels are colours (default: as the file says)",
    )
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
        metavar="SECONDS",
        help="for each stroke (default: 1 in the window, and else none)",
    )
    _options.add_jobs(parser)
    _options.add_force(parser)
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
    from timedlearn.cli._segment_outputs import Writer, read, side_outputs

    outputs = [Output(args.output, "mask", is_earlier=segmentation.is_mask_file)]
    outputs += [Output(args.save_model, "model"), *side_outputs(args, [args.output or source])]
    inputs = [source, args.markers, *(path for pair in args.add or () for path in pair)]
    check_outputs(args, outputs, inputs)
    markers: Any = None
    file, colours = read(args, source), dict[int, Any]()
    if args.markers is not None:
        file, markers, colours = _with_strokes(file, source, args.markers)
    if args.output is not None:
        segmentation.check_mask_name(args.output, is_volume=file.values.ndim == 4)
    has_window = markers is None or not any(output.path for output in outputs)
    segmenter = Segmenter(
        file.values,
        time_limit=args.time_limit or (1.0 if has_window else None),
        n_jobs=args.jobs,
        channel_axis=-1,
        reach=args.reach or "auto",
        spacing=file.spacing,
        rgb=file.rgb if args.rgb is None else args.rgb,
    )
    for image, strokes in args.add or ():
        other, drawn, used = _with_strokes(read(args, image), image, strokes)
        segmenter.add(other.values, _renumbered(drawn, used, colours))

    def write(path: str | None) -> None:
        writer, labels = Writer(args, segmenter, colours), segmenter.labels_
        if has_window and (segmenter.reach_, segmenter.report_.resolution) == ("similar", "coarse"):
            drawn = segmenter.markers_  # the limit is for the preview, and not for what is kept
            labels = drawn + segmenter.predict(file.values) * (drawn == 0)
        writer.write(source, file, labels, path, lambda: segmenter.object_map_)
        writer.finish()
        if args.save_model is not None:
            save(segmenter, args.save_model)

    if has_window:
        segmentation.open_window(
            segmenter, file.values, markers, colours, source=source, output=args.output, save=write
        )
    else:
        segmenter.update(markers)
        write(args.output)
        _report(args, segmenter, colours)


def _with_strokes(file: Any, source: str, path: str) -> tuple[Any, Any, dict[int, Any]]:
    from timedlearn.segmentation import read_strokes

    markers, colours = read_strokes(path, file.values)
    if markers.ndim < file.values.ndim - 1:
        remark = (
            f"{source} holds {len(file.values)} images, and the strokes one: the first is used."
        )
        warnings.warn(remark, stacklevel=1)
        file = file._replace(values=file.values[0], sides=file.sides[-2:])
    return file, markers, colours


def _renumbered(markers: Any, used: dict[int, Any], known: dict[int, Any]) -> Any:
    """Give strokes the labels that their colours have in earlier files, and note the new ones.

    Each file numbers its own colours, so one that lacks a colour would shift the rest.
    """
    import numpy as np

    numbered, earlier = np.zeros(markers.shape, np.int64), dict(known)
    for label, colour in used.items():
        gaps = {other: np.abs(np.subtract(colour, each)).max() for other, each in earlier.items()}
        if gaps.get(label, np.inf) <= _SAME_COLOUR:
            new = label
        elif min(gaps.values(), default=np.inf) <= _SAME_COLOUR:
            new = min(gaps, key=gaps.__getitem__)
        else:
            new = label if label not in known else max(known) + 1
        known.setdefault(new, colour)
        numbered[markers == label] = new
    return numbered.astype(np.min_scalar_type(max(known)))


def _report(args: argparse.Namespace, segmenter: Any, colours: dict[int, Any]) -> None:
    import numpy as np

    found, areas = np.unique(segmenter.labels_, return_counts=True)
    if len(found) == 1:
        note(f"{args.markers} holds one label, which fills the mask. Mark the background too.")
    regions = [
        {"label": label, "colour": "#" + bytes(colours[label]).hex(), "pixels": n}
        for label, n in zip(found.tolist(), areas.tolist(), strict=True)
    ]
    outcome, saved = (
        segmenter.report_,
        ", ".join(filter(None, (args.output, args.objects, args.save_model))),
    )
    rows = [(f"label {r['label']}", f"{r['colour']}, {r['pixels']:,} pixels") for r in regions]
    rows += [("reach", segmenter.reach_), ("resolution", outcome.resolution)]
    rows += [("time", f"{outcome.elapsed:.3f} s")]
    result = {"labels": regions, "resolution": outcome.resolution, "elapsed": outcome.elapsed}
    report(
        args,
        {**result, "reach": segmenter.reach_, "output": args.output},
        aligned([*rows, ("saved", saved)]),
    )
