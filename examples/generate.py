"""Continue a text with the published distilgpt2 weights, which are downloaded once (350 MB).

pip install ".[examples]" && python examples/generate.py [PROMPT]
"""

import sys

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import oarlock as paddle
import oarlock.nn.functional as F

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, WIDTH, CONTEXT = 6, 12, 768, 1024
NEW_TOKENS = 30


class Decoder:
    """Takes one token a call. Its key-value cache has a fixed size, so one graph serves all."""

    def __init__(self, length):
        arrays = load_file(hf_hub_download(MODEL, "model.safetensors"))
        self.weights = {
            name.removeprefix("transformer."): paddle.to_tensor(array)
            for name, array in arrays.items()
        }
        self.keys, self.values = (
            [paddle.zeros([length, HEADS, WIDTH // HEADS]) for _ in range(LAYERS)] for _ in range(2)
        )

    def linear(self, name, x):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name, x):
        return F.layer_norm(
            x, [WIDTH], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        )

    def attend(self, layer, x, position):
        query, key, value = self.linear(f"h.{layer}.attn.c_attn", x).reshape([3, HEADS, -1])
        keys, values = self.keys[layer], self.values[layer]
        keys[position], values[position] = key, value
        scores = paddle.einsum("hd,thd->ht", query, keys) * (WIDTH // HEADS) ** -0.5
        scores = scores.masked_fill(paddle.arange(len(keys)) > position, -paddle.inf)
        mixed = paddle.einsum("ht,thd->hd", F.softmax(scores), values)
        return self.linear(f"h.{layer}.attn.c_proj", mixed.flatten())

    @paddle.jit.to_static(full_graph=True)
    def logits(self, token, position):
        """Return the scores of the token that follows `token`, which stands at `position`."""
        x = self.weights["wte.weight"][token] + self.weights["wpe.weight"][position]
        for layer in range(LAYERS):
            x = x + self.attend(layer, self.norm(f"h.{layer}.ln_1", x), position)
            wide = self.linear(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
            x = x + self.linear(f"h.{layer}.mlp.c_proj", F.gelu(wide, approximate=True))
        return self.weights["wte.weight"] @ self.norm("ln_f", x)


def main():
    prompt = " ".join(sys.argv[1:]) or "Rowing is a sport in which"
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokens = tokenizer.encode(prompt).ids
    length = len(tokens) + NEW_TOKENS
    if length > CONTEXT:
        sys.exit(f"The prompt has {len(tokens)} tokens, and at most {CONTEXT - NEW_TOKENS} fit.")
    decoder = Decoder(length)
    print(prompt, end="", flush=True)
    for position in range(length - 1):
        logits = decoder.logits(paddle.to_tensor(tokens[position]), paddle.to_tensor(position))
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
            print(tokenizer.decode(tokens[-1:]), end="", flush=True)
    print()


if __name__ == "__main__":
    main()
