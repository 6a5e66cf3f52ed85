"""`fft` and `signal`, against SciPy and finite differences."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from function_checks import check_gradients
from modes import assert_same, captured, tensor

import oarlock as paddle
from oarlock import fft, signal

RANDOM = np.random.default_rng(0)
REAL = RANDOM.standard_normal((3, 4, 5))
COMPLEX = REAL + 1j * RANDOM.standard_normal((3, 4, 5))
TRANSFORMS = """fft fft2 fftn ifft ifft2 ifftn rfft rfft2 rfftn irfft irfft2 irfftn
    hfft hfft2 hfftn ihfft ihfft2 ihfftn""".split()


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform(name, norm):
    x = REAL if name.startswith(("r", "ih")) else COMPLEX
    cases = (
        [(None, -1), (6, 1), (3, -1)] if name[-1] == "t" else [((2, 6), (2, 0)), ((5, 3), (0, 1))]
    )
    for arguments in [(), *cases]:
        got = getattr(fft, name)(paddle.to_tensor(x), *arguments, norm=norm)
        assert_same(got.numpy(), getattr(scipy.fft, name)(x, *arguments, norm=norm), 1e-10, 1e-12)
    if norm == "ortho" and name[-1] != "n":
        check_gradients(lambda x: [getattr(fft, name)(x, *cases[-1]) ** 2], [x[:2, :2, :3]])


@pytest.mark.parametrize("n", [4, 5])
def test_frequencies_and_shifts(n):
    assert_same(fft.fftfreq(n, 0.5, "float64").numpy(), np.fft.fftfreq(n, 0.5))
    assert_same(fft.rfftfreq(n, 0.5).numpy(), np.fft.rfftfreq(n, 0.5).astype("float32"))
    x = REAL[..., :n]
    assert_same(fft.fftshift(paddle.to_tensor(x)).numpy(), np.fft.fftshift(x))
    assert_same(fft.ifftshift(paddle.to_tensor(x), -1).numpy(), np.fft.ifftshift(x, -1))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: fft.fft(x, 0), ValueError, "positive size"),
        (lambda x: fft.fft(x, norm="both"), ValueError, "norm must be"),
        (lambda x: fft.fftn(x, axes=[0, -2]), ValueError, "no transform"),
        (lambda x: fft.fft2(x, [2]), ValueError, "two sizes"),
        (lambda x: fft.rfft(x * 1j), TypeError, "Use fft"),
        (lambda x: signal.stft(x, 4, center=False), ValueError, "holds no frame"),
        (lambda x: signal.istft(x * 1j, 2, 5), ValueError, "uncovered"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call(tensor(2, 3))


@captured
def test_a_spectral_layer_converts(convert):
    x, w = tensor(2, 4, 6), tensor(4, 3, 2, stop_gradient=False)
    loss = convert(lambda x: fft.irfft2(fft.rfft2(x)[..., :3] * w.as_complex(), x.shape[1:]).std())(
        x
    )
    loss.backward()
    return loss, w.grad


def test_a_saved_model_takes_any_length(tmp_path):
    def smooth(x):
        return fft.irfft(fft.fftshift(fft.rfft(x)), x.shape[0])

    paddle.jit.save(smooth, tmp_path / "f", [paddle.static.InputSpec([None])])
    for n in (6, 7):
        assert_same(paddle.jit.load(tmp_path / "f")(tensor(n)), smooth(tensor(n)))


def test_frames():
    x = paddle.arange(7)
    assert signal.frame(x, 3, 2).tolist() == [[0, 2, 4], [1, 3, 5], [2, 4, 6]]
    assert signal.frame(x[:, None], 4, 3, 0).tolist() == [
        [[0], [1], [2], [3]],
        [[3], [4], [5], [6]],
    ]
    assert signal.overlap_add(signal.frame(x, 3, 2), 2).tolist() == [0, 1, 4, 3, 8, 5, 6]
    assert signal.overlap_add(x[:6].reshape([2, 3]), 1, 0).tolist() == [0, 4, 6, 5]


@pytest.mark.parametrize("is_complex", [False, True])
def test_short_time_transforms(is_complex):
    x, window = (COMPLEX if is_complex else REAL).reshape(2, 30), np.hanning(10)[1:-1]
    options = {"n_fft": 8, "hop_length": 3, "window": paddle.to_tensor(window), "normalized": True}
    spectra = signal.stft(paddle.to_tensor(x), **options)
    *_, want = scipy.signal.stft(
        x, 1, window, 8, 5, boundary="even", padded=False, return_onesided=not is_complex
    )
    assert_same(spectra.numpy(), want * window.sum() / 8**0.5)
    sides = {"onesided": not is_complex, "return_complex": is_complex}
    assert_same(signal.istft(spectra, length=30, **options, **sides).numpy(), x)
    check_gradients(lambda x: [signal.stft(x, 4, win_length=3) ** 2], [x[0, :6]])


def test_onnx_export_computes_with_the_two_parts(tmp_path):
    runtime = pytest.importorskip("onnxruntime")

    def spectral(x):
        z = fft.rfft2(x, norm="ortho")[..., :3]
        z = (z * z.conj() / (z + 9) @ paddle.complex(x[0, :3, :3], x[1, :3, :3]) * 0.1j).exp()
        return fft.irfft2(z, x.shape[1:]), fft.ifft(x, axis=1).abs(), fft.ihfft(x).imag()

    paddle.onnx.export(
        spectral, str(tmp_path / "f"), [paddle.static.InputSpec([2, 3, None], name="x")]
    )
    for x in (tensor(2, 3, 4), tensor(2, 3, 7)):
        got = runtime.InferenceSession(tmp_path / "f.onnx").run(None, {"x": x.numpy()})
        assert_same(got, [y.numpy() for y in spectral(x)], 1e-4, 1e-5)
