"""`timedlearn segment` on TIFF stacks, and with --apply on folders."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from tests.segmentation.support import ball, iou, picture, slide, slide_strokes
from timedlearn import OPFClassifier, save
from timedlearn.cli import main
from timedlearn.segmentation import read_image, read_image_file

pytestmark = pytest.mark.usefixtures("clock")

INSIDE, MARKERS = ball((12, 32, 36))
VOLUME = (60_000 * picture(INSIDE)).astype(np.uint16)
GREY, TWO = VOLUME[..., :1], VOLUME[..., ::2]
PLAIN = {"photometric": "minisblack"}
STACKS = {
    "pages": (GREY, GREY[..., 0], {"metadata": None}),
    "big-endian, deflated": (GREY, GREY[..., 0], {"byteorder": ">", "compression": "zlib"}),
    "BigTIFF of doubles": (GREY, GREY[..., 0].astype(float), {"bigtiff": True}),
    "RGB": (VOLUME, VOLUME, {"photometric": "rgb"}),
    "ImageJ": (TWO, np.moveaxis(TWO, 3, 1), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
    "OME": (TWO, np.moveaxis(TWO, 3, 0), {"ome": True, "metadata": {"axes": "CZYX"}}),
    "unnamed channels last": (TWO, TWO, PLAIN),
    "unnamed channels second": (TWO, np.moveaxis(TWO, 3, 1), PLAIN),
    "flat, 16-bit RGB": (VOLUME[6], VOLUME[6], {"photometric": "rgb"}),
    "flat, LZW": (VOLUME[6], VOLUME[6], {"photometric": "rgb", "compression": "lzw"}),
    "flat, ImageJ": (TWO[6], np.moveaxis(TWO[6], 2, 0), {"imagej": True}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def segment(words):
    return main(["segment", *words.split()])


@pytest.mark.parametrize("kind", STACKS)
def test_tiff_files_however_they_were_saved(kind):
    expected, stored, options = STACKS[kind]
    tifffile.imwrite("image.tif", stored, **options)
    assert_array_equal(read_image("image.tif"), expected)
    part = 6 if kind.startswith("flat") else ...
    markers = MARKERS.copy()
    markers[6, :2] = 7
    tifffile.imwrite("strokes.tif", markers[part].astype(np.int64))
    assert segment("image.tif --markers strokes.tif -o mask.tif") == 0
    assert iou(tifffile.imread("mask.tif") == 3, INSIDE[part]) > 0.95


def test_lzw_pages_coloured_strokes_and_a_model_for_volumes():
    first, *rest = map(Image.fromarray, GREY[..., 0])
    first.save("image.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert_array_equal(read_image("image.tif"), GREY)
    inks = np.select([MARKERS[..., None] == 3, MARKERS[..., None] == 7], [(255, 0, 0), (0, 0, 255)])
    tifffile.imwrite("strokes.tif", inks.astype(np.uint8), photometric="rgb")
    assert segment("image.tif --markers strokes.tif -o mask.tif --only 1 --save-model m.npz") == 0
    assert iou(tifffile.imread("mask.tif") == 255, INSIDE) > 0.95
    assert segment("--apply m.npz image.tif") == 0
    assert iou(tifffile.imread("image-mask.tif") == 1, INSIDE) > 0.9


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("image.tif --markers strokes.tif -o mask.png", "must end in .tif"),
        ("image.tif --markers short.tif -o mask.tif", "36 x 32 x 11 pixels, but the image is"),
        ("cut.tif --markers strokes.tif -o mask.tif", "cut.tif is damaged or cut short"),
        ("film.tif --markers strokes.tif -o mask.tif", "save one time point"),
        ("image.tif image.tif --markers strokes.tif", "give --apply"),
        ("image.tif --markers strokes.tif --save-model image.tif", "also an input"),
        ("--apply table.npz image.tif", "holds no Segmenter"),
        ("--apply table.npz image.tif --reach similar", "takes no --reach"),
    ],
)
def test_mistakes(words, message, capsys):
    tifffile.imwrite("image.tif", GREY[..., 0])
    tifffile.imwrite("strokes.tif", MARKERS)
    tifffile.imwrite("short.tif", MARKERS[1:])
    tifffile.imwrite(
        "film.tif", np.stack([GREY[..., 0]] * 2), imagej=True, metadata={"axes": "TZYX"}
    )
    Path("cut.tif").write_bytes(Path("image.tif").read_bytes()[:9000])
    save(OPFClassifier().fit([[0], [1]], [0, 1]), "table.npz")
    assert segment(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().glob("*mask*"))


def test_a_folder_is_labelled_past_its_bad_files(capsys):
    Path("slides").mkdir()
    slides = {name: slide(seed, (90, 130)) for seed, name in enumerate(["a.png", "a.TIF", "z.bmp"])}
    for name, (image, _) in slides.items():
        Image.fromarray(image).save(f"slides/{name}")
    Path("slides/broken.jpg").write_text("not a picture")
    Path("slides/notes.txt").write_text("no picture either")
    Image.new("L", (9, 9)).save("slides/grey.png")
    image, cells = slide(0)
    Image.fromarray(image).save("first.png")
    Image.fromarray(slide_strokes(cells)).save("strokes.png")
    assert segment("first.png --markers strokes.png --reach similar --save-model m.npz") == 0

    for options, place in (("-o new/masks", "new/masks"), ("", "slides"), ("--force", "slides")):
        capsys.readouterr()
        assert segment(f"--apply m.npz slides --json {options}") == 1
        printed, progress = capsys.readouterr()
        assert [line[:5] for line in progress.splitlines()] == [f"[{n}/5]" for n in range(1, 6)]
        skipped = [Path(each["image"]).name for each in json.loads(printed)["skipped"]]
        assert skipped == ["broken.jpg", "grey.png"]
        for name, (_, cells) in zip(["a.png", "a.TIF", "z"], slides.values(), strict=True):
            assert iou(np.array(Image.open(f"{place}/{name}-mask.png")) == 1, cells > 0) > 0.9
    assert segment("--apply m.npz slides/z.bmp -o z.png --only 1") == 0
    assert np.unique(Image.open("z.png")).tolist() == [0, 255]

    before = Path("slides/z-mask.png").read_bytes()
    Path("slides/a.png-mask.png").unlink()
    assert segment("--apply m.npz slides --only 1") == 1
    assert "-mask.png exists already" in capsys.readouterr().err
    assert Path("slides/z-mask.png").read_bytes() == before
    assert not Path("slides/a.png-mask.png").exists()


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_a_stack_written_page_by_page(dtype):
    pages = (GREY // 4).astype(dtype)
    for page in pages:
        tifffile.imwrite("image.tif", page[..., 0], append=True)
    assert_array_equal(read_image("image.tif"), pages, strict=True)


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_picture(turn):
    tag = [(0x0112, "H", 1, turn)]
    tifffile.imwrite("deep.tif", VOLUME[5], photometric="rgb", extratags=tag, resolution=(200, 400))
    exif = Image.Exif()
    exif[0x0112] = turn
    Image.fromarray((VOLUME[5] >> 8).astype(np.uint8)).save("shallow.png", exif=exif)
    deep = read_image_file("deep.tif")
    assert_array_equal(deep.values >> 8, read_image("shallow.png"))
    assert deep.rgb
    assert deep.spacing == ((1 / 400, 1 / 200) if turn < 5 else (1 / 200, 1 / 400))


SIZES = {
    "PhysicalSizeX": 0.25,
    "PhysicalSizeY": 0.5,
    "PhysicalSizeZ": 750,
    "PhysicalSizeZUnit": "nm",
}


@pytest.mark.parametrize(
    ("part", "options", "mask", "unit"),
    [
        (
            ...,
            {"imagej": True, "metadata": {"axes": "ZYX", "spacing": 0.75, "unit": "um"}},
            "tif",
            "um",
        ),
        (..., {"ome": True, "metadata": {"axes": "ZYX", **SIZES}}, "tif", "um"),
        (6, {"resolutionunit": "CENTIMETER"}, "tif", "cm"),
        (6, {"imagej": True, "metadata": {"unit": "micron"}}, "png", "micron"),
    ],
)
def test_masks_and_objects_keep_the_pixel_size(part, options, mask, unit):
    markers = MARKERS.copy()
    markers[6, :2] = 7
    tifffile.imwrite("image.tif", GREY[part][..., 0], resolution=(4, 2), **options)
    tifffile.imwrite("strokes.tif", markers[part])
    assert segment(f"image.tif --markers strokes.tif -o mask.{mask} --objects table.csv") == 0
    sides, written = (0.75, 0.5, 0.25)[-markers[part].ndim :], read_image_file(f"mask.{mask}")
    scale = 25_400 if mask == "png" else 1  # a PNG file's size is read in inches
    assert np.multiply(written.spacing, scale) == pytest.approx(sides)
    assert written.unit == ("inch" if mask == "png" else unit)
    (row,) = pd.read_csv("table.csv").itertuples()
    assert (row.label, row.unit) == (3, unit)
    assert row.area == pytest.approx(INSIDE[part].sum() * np.prod(sides), rel=0.05)


def test_several_images_teach_a_model_that_measures_a_batch():
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.uint8)
    slides = [slide(seed, (120, 160), radii=(6, 9)) for seed in range(3)]
    for name, (image, cells) in zip("abc", slides, strict=True):
        Image.fromarray(image).save(f"{name}.png")
        strokes = slide_strokes(cells)
        # The second file has only the background's colour, which is thus its label 1.
        Image.fromarray(colours[strokes * (name == "a" or strokes == 2)]).save(
            f"{name}-strokes.png"
        )
    assert (
        segment("a.png --markers a-strokes.png --add b.png b-strokes.png --save-model m.npz") == 0
    )
    words = "--apply m.npz b.png c.png --objects table.csv --spacing 2 --probabilities"
    assert segment(words) == 0
    table, cells = pd.read_csv("table.csv"), slides[2][1]
    assert set(table["image"]) == {"b.png", "c.png"}
    assert table["area"][table["image"] == "c.png"].sum() == pytest.approx(
        4 * (cells > 0).sum(), rel=0.1
    )
    shares = tifffile.imread("c-probabilities.tif")
    assert_array_equal(1 + shares.argmax(axis=0), Image.open("c-mask.png"))
