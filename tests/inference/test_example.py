"""The example that reads text, on two models whose answers are plain to see."""

import runpy
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

import oarlock as paddle
from oarlock.nn import functional as F
from oarlock.static import InputSpec

main = runpy.run_path(str(Path(__file__).parents[2] / "examples/read_text.py"))["main"]


def detector(x):
    """Whatever is not white is text."""
    return (x.amin(1, keepdim=True) < 0).astype("float32")


def recogniser(x):
    """White is a gap, and blue, green and red are three characters."""
    colours = F.avg_pool2d(x[:, :, 22:26], 4)[:, :, 0].transpose([0, 2, 1])
    return paddle.concat([colours.amin(2, keepdim=True) + 1.5, colours], 2)


def test_lines_are_found_read_and_boxed(tmp_path, capsys):
    for name, model in {"my_det": detector, "my_rec": recogniser}.items():
        paddle.jit.save(model, tmp_path / name / "inference", [InputSpec([None, 3, None, None])])
    picture = Image.new("RGB", (256, 128), "white")
    for top, colours in [(20, ["red", "lime", "blue"]), (80, ["blue", "red"])]:
        for place, colour in enumerate(colours):
            ImageDraw.Draw(picture).rectangle(
                (30 + 40 * place, top, 69 + 40 * place, top + 15), colour
            )
    picture.save(tmp_path / "in.png")
    arguments = [str(tmp_path), str(tmp_path / "in.png"), "--output", str(tmp_path / "out.png")]
    with pytest.raises(SystemExit):
        main(arguments)
    (tmp_path / "list.txt").write_text("b\ng\nr\n")
    main([*arguments, "--characters", str(tmp_path / "list.txt")])
    assert capsys.readouterr().out == "(19, 9, 161, 47) rgb\n(19, 69, 121, 107) br\n"
    with Image.open(tmp_path / "out.png") as drawn:
        assert drawn.getpixel((19, 30)) == (255, 0, 0)
