"""Time a predictor on an exported model, beside PaddlePaddle's and onnxruntime.

    python benchmarks/inference.py MODEL 1,3,736,960 --paddle PADDLE/bin/python --profile

Give a shape for each input. Each engine runs in a process of its own, on the same threads.
onnxruntime is given what `oarlock convert` makes of the model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np


def paddles_api(engine, options):
    inference = __import__(f"{engine}.inference").inference
    files = [options.model]
    if engine == "paddle":
        files.append(f"{os.path.splitext(options.model)[0]}.pdiparams")
    config = inference.Config(*files)
    config.set_cpu_math_library_num_threads(options.threads)
    config.disable_glog_info()
    if engine == "paddle" and not options.no_onednn:
        config.enable_mkldnn()
    elif engine == "paddle":
        config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    handles = [predictor.get_input_handle(name) for name in predictor.get_input_names()]

    def run(arrays):
        for handle, array in zip(handles, arrays):
            handle.copy_from_cpu(array)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run, [handle.type().name.lower() for handle in handles]


def onnx_api(_, options):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(options.model, settings)
    names = [each.name for each in session.get_inputs()]
    dtypes = [each.type[7:-1].replace("float", "float32") for each in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays)))[0], dtypes


def measure(engine, options):
    start = time.perf_counter()
    run, dtypes = (onnx_api if engine == "onnxruntime" else paddles_api)(engine, options)
    draws = np.random.default_rng(0)
    shapes = [[*map(int, shape.split(","))] for shape in options.shapes]
    arrays = [(draws.random(shape) * 2).astype(dtype) for shape, dtype in zip(shapes, dtypes)]
    size, first, times = np.abs(run(arrays)).mean(), time.perf_counter() - start, []
    while len(times) < 5 or sum(times) < 1:
        start = time.perf_counter()
        run(arrays)
        times.append(time.perf_counter() - start)
    print(
        f"{engine:12} first {first:5.2f} s   run {1e3 * np.median(times):8.2f} ms   mean {size:.5g}"
    )
    if options.profile and engine == "oarlock":
        from oarlock.executor.profiling import KernelProfile

        with KernelProfile() as profile:
            run(arrays)
        print(*(line[:160] for line in profile.table().splitlines()[:20]), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a .json or a .pdmodel")
    parser.add_argument("shapes", nargs="+")
    parser.add_argument("--paddle", help="a Python that has PaddlePaddle")
    parser.add_argument("--no-onednn", action="store_true", help="for Paddle's plain kernels")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--profile", action="store_true", help="list Oarlock's slowest kernels")
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.engine:
        return measure(options.engine, options)
    with tempfile.TemporaryDirectory() as folder:
        onnx, rest = f"{folder}/model.onnx", [x for x in sys.argv[1:] if x != options.model]
        subprocess.run([sys.executable, "-m", "oarlock", "convert", options.model, onnx])
        engines = [
            ("oarlock", sys.executable, options.model),
            ("onnxruntime", sys.executable, onnx),
        ]
        for engine, python, model in [*engines, ("paddle", options.paddle, options.model)]:
            if python and os.path.exists(model):
                subprocess.run([python, __file__, model, *rest, "--engine", engine])


if __name__ == "__main__":
    main()
