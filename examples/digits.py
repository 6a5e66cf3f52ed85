"""Train a convolutional classifier on scikit-learn's handwritten digits (from the UCI repository).

pip install ".[examples]" && python examples/digits.py
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import oarlock as paddle
from oarlock import io, nn

EPOCHS = 15


def block(inputs, outputs):
    convolution = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(2))


def main():
    paddle.seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    parts = train_test_split(images, digits.target, test_size=0.25, random_state=0)
    images, held_out_images, labels, held_out_labels = map(paddle.to_tensor, parts)
    data = io.TensorDataset([images, labels])
    loader = io.DataLoader(data, batch_size=64, shuffle=True, drop_last=True)

    net = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(128, 10))
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, T_max=EPOCHS)
    optimizer = paddle.optimizer.AdamW(schedule, parameters=net.parameters())

    @paddle.jit.to_static(full_graph=True)
    def step(images, labels):
        loss = nn.functional.cross_entropy(net(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    for epoch in range(1, EPOCHS + 1):
        losses = [float(step(*batch)) for batch in loader]
        schedule.step()
        print(f"epoch {epoch:2}/{EPOCHS}: loss {sum(losses) / len(losses):.4f}")

    net.eval()
    is_right = net(held_out_images).argmax(1) == held_out_labels
    print(f"accuracy on {len(is_right)} held-out images: {is_right.astype('float32').mean():.1%}")


if __name__ == "__main__":
    main()
