"""Time the steps of `examples/fine_tune.py` beside eager PyTorch's, on the same batches.

python benchmarks/fine_tuning.py --torch PYTHON_WITH_TORCH_AND_TRANSFORMERS
"""

from __future__ import annotations

import argparse
import json
import pickle
import runpy
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

WARM_UP = 3


def seconds_of_each(step: Callable[..., Any], batches: list[Any]) -> list[float]:
    """Return the time that `step` takes on each batch."""
    seconds = []
    for batch in batches:
        start = time.perf_counter()
        step(*batch).item()
        seconds.append(time.perf_counter() - start)
    return seconds


def run_torch(name: str, classes: int, learning_rate: float, batches: list[Any]) -> Any:
    """Return the times of PyTorch's steps, and the first batch's embeddings before training."""
    import torch
    import transformers

    encoder = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)
    head = torch.nn.Linear(encoder.config.hidden_size, classes)
    parameters = [*encoder.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, learning_rate, fused=True)

    def embed(array: np.ndarray) -> Any:
        tokens = torch.from_numpy(array)
        weights = (tokens != 0)[:, :, None]
        return (encoder(tokens, tokens != 0).last_hidden_state * weights).sum(1) / weights.sum(1)

    def step(tokens: np.ndarray, labels: np.ndarray) -> Any:
        loss = torch.nn.functional.cross_entropy(head(embed(tokens)), torch.from_numpy(labels))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    embeddings = embed(batches[0][0]).tolist()
    encoder.train()
    return seconds_of_each(step, batches), embeddings


def main() -> None:
    """Print the time of a step in each system."""
    import oarlock as paddle

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    python = parser.parse_args().torch
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/fine_tune.py"))
    batches = list(example["batches"](example["labelled_texts"](), example["make_encoder"](), 40))
    job = example["MODEL"], len(example["TOPICS"]), example["LEARNING_RATE"], batches
    answer = subprocess.check_output([python, __file__, "child"], input=pickle.dumps(job))
    theirs, embeddings = json.loads(answer)

    model = example["pretrained"]()
    found = model.eval().embed(paddle.to_tensor(batches[0][0]))
    np.testing.assert_allclose(found.numpy(), embeddings, atol=1e-4)
    step = example["make_step"](model.train())
    ours = seconds_of_each(lambda *batch: step(*map(paddle.to_tensor, batch)), batches)
    print(f"{len(batches)} batches of {len({tokens.shape for tokens, _ in batches})} lengths")
    for name, seconds in (("oarlock-step", ours), ("torch-eager", theirs)):
        first, rest = sum(seconds[:WARM_UP]), np.mean(seconds[WARM_UP:])
        print(f"{name}: {first:.1f} s for the first {WARM_UP} steps, then {rest * 1e3:.0f} ms each")
    print(f"speed over PyTorch's: {sum(theirs[WARM_UP:]) / sum(ours[WARM_UP:]):.2f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["child"]:
        print(json.dumps(run_torch(*pickle.load(sys.stdin.buffer))))
    else:
        main()
