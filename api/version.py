"""The release of PaddlePaddle whose API Oarlock follows. ``oarlock.__version__`` is its own."""

from oarlock.eager.publishing import publish

__all__ = [
    "commit", "cuda", "cudnn", "full_version", "is_tagged", "major", "minor", "patch", "rc", "show",
]  # fmt: skip

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = True
# Programs print this. It is no commit of PaddlePaddle's, and does not look like one.
commit = "oarlock"


def cuda() -> str:
    """Return the version of the CUDA runtime or, as Paddle does, "False" if there is no GPU."""
    from oarlock.device import is_compiled_with_cuda

    if not is_compiled_with_cuda():
        return "False"
    import cupy

    number = cupy.cuda.runtime.runtimeGetVersion()
    return f"{number // 1000}.{number % 1000 // 10}"


def cudnn() -> str:
    """Return "False": Oarlock is built against no cuDNN. See `get_cudnn_version`."""
    return "False"


def show() -> None:
    """Print the release that the API follows, and Oarlock's own."""
    import oarlock

    parts = {"full_version": full_version, "major": major, "minor": minor, "patch": patch, "rc": rc}
    for name, text in {**parts, "cuda": cuda(), "oarlock": oarlock.__version__}.items():
        print(f"{name}: {text}")


publish(__name__)
