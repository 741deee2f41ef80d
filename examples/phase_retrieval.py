"""Recover a phase mask from its diffraction pattern, by gradient descent through `np.fft.fft2`.

A beam crosses a clear plate of uneven thickness, and a camera far away counts photons. That loses
the phase of the light. But the beam's curved front spreads each part of the plate over its
neighbours, and their fringes leave enough to find it again.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg

SIDE, PHOTONS = 64, 1e8
Y, X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
APERTURE = X**2 + Y**2 < 1
BEAM = APERTURE * np.exp(12j * (X**2 + Y**2)) / np.sqrt(APERTURE.sum())


def face() -> np.ndarray:
    """The mask to find, in radians."""
    eyes = np.hypot(np.abs(X) - 0.33, Y + 0.3) < 0.14
    mouth = (np.abs(np.hypot(X, Y) - 0.55) < 0.07) & (Y > 0.2)
    return 1.5 * eyes - 1.2 * mouth + 0.6 * np.sin(3 * X + 1) * np.cos(2 * Y)


def far_field(mask: np.ndarray) -> np.ndarray:
    """The size of the wave at the camera. Padding to twice the side resolves the fringes."""
    wave = np.fft.fft2(BEAM * np.exp(1j * mask), (2 * SIDE, 2 * SIDE), (0, 1), "ortho")
    return np.sqrt(PHOTONS) * np.abs(np.fft.fftshift(wave))


def centred(mask: np.ndarray) -> np.ndarray:
    """A constant phase changes no pattern, and there is no light outside the aperture."""
    return np.where(APERTURE, mask - mask[APERTURE].mean(), np.nan)


def main(steps: int = 600, seed: int = 0) -> None:
    counts = np.random.default_rng(seed).poisson(far_field(face()) ** 2)

    mask = tg.zeros(SIDE, SIDE, requires_grad=True)
    optimizer = tg.optim.Adam([mask], lr=0.05)
    for _ in range(steps):
        optimizer.zero_grad()
        # The root of a count has the same noise, 0.5, however large the count is.
        loss = np.mean((far_field(mask) - np.sqrt(counts)) ** 2)
        loss.backward()
        optimizer.step()

    true, found = centred(face()), centred(mask.numpy())
    print(f"spread of the mask, in radians: {np.nanstd(true):.3f}")
    print(f"error of the recovered mask: {np.nanstd(found - true):.3f}")

    figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.3), layout="constrained")
    colours = {"cmap": "RdBu_r", "vmin": -2, "vmax": 2}
    panels = [
        ("The mask", true, colours, "phase, radians"),
        ("What the camera sees", counts + 1, {"cmap": "magma", "norm": "log"}, "photons"),
        ("The mask recovered from it", found, colours, "phase, radians"),
    ]
    for ax, (title, picture, style, unit) in zip(axes, panels, strict=True):
        figure.colorbar(ax.imshow(picture, **style), label=unit, shrink=0.85)
        ax.set_title(title)
        ax.set_axis_off()
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/phase_retrieval.png")


if __name__ == "__main__":
    main()
