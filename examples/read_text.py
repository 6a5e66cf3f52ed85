"""Read the text in a picture with PaddleOCR's exported models, and draw a box around each line.

    python examples/read_text.py MODELS picture.png --output boxes.png

MODELS holds a detector's folder, with "det" in its name, and a recogniser's, with "rec". The
recogniser's characters are in its ``inference.yml``, or else in a file named by ``--characters``.
The lines are taken to be level.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from oarlock import inference

LONGEST_SIDE, LINE_HEIGHT = 1280, 48


def predict(predictor, image, mean=0.5, spread=0.5):
    """Return a model's first output for one picture. PaddleOCR's take blue, green and red."""
    pixels = (np.asarray(image)[..., ::-1] / 255 - mean) / spread
    batch = pixels.transpose(2, 0, 1)[None].astype("float32")
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(batch)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()[0]


def find_lines(detector, image):
    """Return the left, top, right and bottom of each line of text, from the top down."""
    shrink = min(1, LONGEST_SIDE / max(image.size))
    size = [max(32, round(side * shrink / 32) * 32) for side in image.size]
    chances = predict(detector, image.resize(size), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[0]
    regions, _ = ndimage.label(chances > 0.3)
    boxes = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(regions), 1):
        height, width = rows.stop - rows.start, columns.stop - columns.start
        inside = chances[rows, columns][regions[rows, columns] == number]
        if min(height, width) >= 3 and inside.mean() > 0.6:
            # The detector marks only the core of a line.
            margin = 0.8 * height * width / (height + width)
            box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
            box = (box + [-margin, -margin, margin, margin]) * np.tile(
                np.divide(image.size, size), 2
            )
            boxes.append(tuple(box.clip(0, image.size * 2).round().astype(int).tolist()))
    return boxes


def read_line(recogniser, line, characters):
    """Return the text of a picture of one line. Class 0 is a gap, and a class may repeat."""
    width = max(LINE_HEIGHT, round(line.width * LINE_HEIGHT / line.height))
    best = predict(recogniser, line.resize((width, LINE_HEIGHT))).argmax(-1)
    starts = best[np.diff(best, prepend=0) != 0]
    return "".join(characters[number - 1] for number in starts if number)


def read_characters(file):
    """Return the characters of a list with one to a line, or of an ``inference.yml``."""
    text = file.read_text("utf-8")
    if file.suffix != ".yml":
        return [*text.removesuffix("\n").split("\n"), " "]
    import yaml

    return [*yaml.safe_load(text)["PostProcess"]["character_dict"], " "]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--characters", type=Path, help="a file with a character on each line")
    parser.add_argument("--output", type=Path, default=Path("boxes.png"))
    options = parser.parse_args(arguments)
    folders = {}
    for kind in ("det", "rec"):
        found = sorted(path for path in options.models.glob(f"*{kind}*") if path.is_dir())
        if not found:
            parser.error(f"{options.models} has no folder with {kind!r} in its name.")
        folders[kind] = found[0]
    listing = options.characters or folders["rec"] / "inference.yml"
    if not listing.exists():
        parser.error(f"There is no {listing}. Name the recogniser's list with --characters.")
    characters = read_characters(listing)
    detector, recogniser = (
        inference.create_predictor(inference.Config(x)) for x in folders.values()
    )

    image = Image.open(options.picture).convert("RGB")
    drawn = image.copy()
    for box in find_lines(detector, image):
        print(box, read_line(recogniser, image.crop(box), characters))
        ImageDraw.Draw(drawn).rectangle(box, outline="red", width=2)
    drawn.save(options.output)


if __name__ == "__main__":
    main()
