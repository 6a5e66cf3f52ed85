"""Fine-tune the published all-MiniLM-L6-v2 (90 MB) to tell which module a docstring is from.

    pip install ".[examples]" && python examples/fine_tune.py

The texts are those of Python's standard library. Each batch is padded only to its own longest
text, so nearly every step has a new size, and all of them run on one compiled graph. The model is
then saved, loaded, and asked about texts of any length.
"""

import importlib
import inspect
import itertools
import random
import tempfile
import time

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import oarlock as paddle
from oarlock import nn
from oarlock.static import InputSpec

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH, VOCABULARY, POSITIONS = 6, 12, 384, 30522, 512
TOPICS = ["decimal", "logging", "mailbox", "socket", "tarfile", "threading"]
BATCH, MOST_TOKENS, LEARNING_RATE, STEPS = 16, 128, 1e-4, 60

# The published name of each part of a layer.
PARTS = {
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Classifier(nn.Layer):
    """BERT's encoder, the mean over a text's tokens, and a linear layer."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = self.create_parameter([POSITIONS, WIDTH])
        self.segment = self.create_parameter([WIDTH])
        self.norm, self.dropout = nn.LayerNorm(WIDTH, 1e-12), nn.Dropout(0.1)
        layer = nn.TransformerEncoderLayer(
            WIDTH, HEADS, 4 * WIDTH, 0.1, "gelu", act_dropout=0, layer_norm_eps=1e-12
        )
        self.encoder = nn.TransformerEncoder(layer, LAYERS)
        self.head = nn.Linear(WIDTH, len(TOPICS))

    def embed(self, tokens):
        is_text = tokens != 0
        x = self.words(tokens) + self.positions[: tokens.shape[1]] + self.segment
        x = self.encoder(self.dropout(self.norm(x)), is_text[:, None, None, :])
        weights = is_text.astype("float32")[:, :, None]
        return (x * weights).sum(1) / weights.sum(1)

    def forward(self, tokens):
        return self.head(self.embed(tokens))


def pretrained():
    arrays, model = load_file(hf_hub_download(MODEL, "model.safetensors")), Classifier()
    state = model.state_dict()
    state["words.weight"] = arrays["embeddings.word_embeddings.weight"]
    state["positions"] = arrays["embeddings.position_embeddings.weight"]
    state["segment"] = arrays["embeddings.token_type_embeddings.weight"][0]
    for kind in ("weight", "bias"):
        state[f"norm.{kind}"] = arrays[f"embeddings.LayerNorm.{kind}"]
        for number, (ours, theirs) in itertools.product(range(LAYERS), PARTS.items()):
            array = arrays[f"encoder.layer.{number}.{theirs}.{kind}"]
            state[f"encoder.layers.{number}.{ours}.{kind}"] = array.T
    model.set_state_dict(state)
    return model


def labelled_texts():
    """Return the first paragraph of each docstring in the modules, with its module's number."""
    labels = {}
    for label, topic in enumerate(TOPICS):
        members = [*vars(importlib.import_module(topic)).values()]
        members = [x for x in members if getattr(x, "__module__", None) == topic]
        members += [x for owner in members if inspect.isclass(owner) for x in vars(owner).values()]
        for member in members:
            if callable(member) and member.__doc__:
                labels[" ".join(member.__doc__.strip().split("\n\n")[0].split())] = label
    texts = sorted(labels.items())
    random.Random(0).shuffle(texts)
    return texts


def make_encoder():
    """Return a function from texts to their tokens, padded with 0 to the longest."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.enable_padding()
    return lambda texts: np.array([each.ids for each in tokenizer.encode_batch(list(texts))])


def batches(examples, encode, count):
    choose = random.Random(1).sample
    for _ in range(count):
        texts, labels = zip(*choose(examples, BATCH))
        yield encode(texts), np.array(labels)


def make_step(model):
    optimizer = paddle.optimizer.AdamW(LEARNING_RATE, parameters=model.parameters())
    sizes = [InputSpec([BATCH, None], "int64"), InputSpec([BATCH], "int64")]

    @paddle.jit.to_static(input_spec=sizes, full_graph=True)
    def step(tokens, labels):
        loss = nn.functional.cross_entropy(model(tokens), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step


def serve(path, examples, encode):
    served, right, seconds, lengths = paddle.jit.load(path), 0, [], set()
    for text, label in examples:
        tokens, start = encode([text]), time.perf_counter()
        right += int(served(paddle.to_tensor(tokens)).argmax()) == label
        seconds.append(time.perf_counter() - start)
        lengths.add(tokens.shape[1])
    print(f"The saved model is right on {right} of {len(examples)} texts that it has not seen.")
    print(
        f"They have {len(lengths)} lengths. The first took {seconds[0]:.1f} s; the others took "
        f"{np.median(seconds[1:]) * 1e3:.1f} ms, and at most {max(seconds[1:]) * 1e3:.1f} ms."
    )


def main():
    paddle.seed(0)
    model, encode, examples = pretrained(), make_encoder(), labelled_texts()
    step, held_out = make_step(model), len(examples) // 5
    for number, (tokens, labels) in enumerate(batches(examples[held_out:], encode, STEPS)):
        start = time.perf_counter()
        loss = float(step(paddle.to_tensor(tokens), paddle.to_tensor(labels)))
        if number < 3 or number % 10 == 9:
            seconds = time.perf_counter() - start
            print(
                f"step {number + 1:2}: {tokens.shape[1]:3} tokens, {seconds:.2f} s, loss {loss:.3f}"
            )
    paddle.jit.explain(step, paddle.to_tensor(tokens), paddle.to_tensor(labels))
    model.eval()
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(model, f"{folder}/topics", [InputSpec([None, None], "int64")])
        serve(f"{folder}/topics", examples[:held_out], encode)


if __name__ == "__main__":
    main()
