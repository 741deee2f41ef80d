"""An MLP reads handwritten digits of 8×8 pixels.

The 1,797 images are by E. Alpaydin and C. Kaynak (UCI repository), as scikit-learn ships them.
"""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim, viz

EPOCHS = 30


def main(seed: int = 0) -> None:
    tg.manual_seed(seed)
    pixels, labels = load_digits(return_X_y=True)
    (x, y), held_out = tg.data.split(pixels / 16, labels, held_out=0.25)

    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10))
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    history = tg.fit(
        model,
        x,
        y,
        loss=nn.CrossEntropyLoss(label_smoothing=0.1),
        optimizer=optimizer,
        scheduler=optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS),
        epochs=EPOCHS,
        validation=held_out,
        metrics=["accuracy"],
    )
    print(f"training accuracy: {history['accuracy'][-1]:.3f}")
    print(f"held-out accuracy: {history['val_accuracy'][-1]:.3f}")

    _, (curves, gradients) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    viz.plot_loss(history, ax=curves).set_title("Cross-entropy")
    viz.plot_gradients(model, ax=gradients).set_title("Gradients of the last batch")
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/digits.png")


if __name__ == "__main__":
    main()
