"""Training steps in float32, for the jobs that were chosen without timing them."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ..functional_style import Weights, linear
from .libraries import Call, Library, Network
from .networks import cross_entropy, normal


def _perceptron(nn: Any, activation: Any, *sizes: int) -> Any:
    layers = [nn.Linear(*sizes[:2])]
    for i in range(1, len(sizes) - 1):
        layers += [activation(), nn.Linear(sizes[i], sizes[i + 1])]
    return nn.Sequential(*layers)


def _apply_perceptron(w: Weights, name: str, activation: Any, depth: int, x: Any) -> Any:
    x = linear(w, f"{name}.0", x)
    for i in range(1, depth):
        x = linear(w, f"{name}.{2 * i}", activation(x))
    return x


def proximal_policy(library: Library, random: Generator) -> Call:
    """PPO's update of an actor and a critic, 8-64-64, on 128 transitions with 4 actions."""

    def module(torch: Any) -> Any:
        nn = torch.nn

        class Agent(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.actor = _perceptron(nn, nn.Tanh, 8, 64, 64, 4)
                self.critic = _perceptron(nn, nn.Tanh, 8, 64, 64, 1)

            def forward(self, states: Any, actions: Any, old: Any, gains: Any, returns: Any) -> Any:
                policy = torch.distributions.Categorical(
                    logits=self.actor(states), validate_args=False
                )
                ratio = (policy.log_prob(actions) - old).exp()
                gains = (gains - gains.mean()) / (gains.std() + 1e-8)
                surrogate = torch.min(ratio * gains, torch.clamp(ratio, 0.8, 1.2) * gains).mean()
                error = nn.functional.mse_loss(self.critic(states).squeeze(-1), returns)
                return -surrogate + 0.5 * error - 0.01 * policy.entropy().mean()

        return Agent()

    def loss(jax: Any, w: Weights, states: Any, actions: Any, old: Any, *targets: Any) -> Any:
        xp, (gains, returns) = jax.numpy, targets
        log_policy = jax.nn.log_softmax(_apply_perceptron(w, "actor", xp.tanh, 3, states))
        ratio = xp.exp(xp.take_along_axis(log_policy, actions[:, None], 1)[:, 0] - old)
        gains = (gains - gains.mean()) / (gains.std(ddof=1) + 1e-8)
        surrogate = xp.minimum(ratio * gains, xp.clip(ratio, 0.8, 1.2) * gains).mean()
        error = ((_apply_perceptron(w, "critic", xp.tanh, 3, states)[:, 0] - returns) ** 2).mean()
        entropy = -(xp.exp(log_policy) * log_policy).sum(1).mean()
        return -surrogate + 0.5 * error - 0.01 * entropy

    old = math.log(0.25) + 0.1 * normal(random, 128)
    batch = normal(random, 128, 8), random.integers(4, size=128), old, *normal(random, 2, 128)
    return library.train(Network(module, loss, batch, is_ported=True))


def physics_informed_network(library: Library, random: Generator) -> Call:
    """Burgers' equation at 1,000 points, and 100 known values, with four layers of 20."""
    viscosity = 0.01 / math.pi

    def module(torch: Any) -> Any:
        nn = torch.nn

        def derivatives(y: Any, *xs: Any) -> Any:
            return torch.autograd.grad(y, xs, torch.ones_like(y), create_graph=True)

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.net = _perceptron(nn, nn.Tanh, 2, 20, 20, 20, 20, 1)

            def forward(self, x: Any, t: Any, edge: Any, known: Any) -> Any:
                x, t = x.clone().requires_grad_(True), t.clone().requires_grad_(True)
                u = self.net(torch.cat([x, t], dim=1))
                u_x, u_t = derivatives(u, x, t)
                (u_xx,) = derivatives(u_x, x)
                residual = u_t + u * u_x - viscosity * u_xx
                return torch.mean(residual**2) + torch.mean((self.net(edge) - known) ** 2)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, t: Any, edge: Any, known: Any) -> Any:
        xp, ones = jax.numpy, jax.numpy.ones_like(x)

        def net(x: Any, t: Any) -> Any:
            return _apply_perceptron(w, "net", xp.tanh, 5, xp.concatenate([x, t], 1))

        def along_x(x: Any) -> Any:
            return jax.jvp(lambda x: net(x, t), (x,), (ones,))

        (u, u_x), (_, u_xx) = jax.jvp(along_x, (x,), (ones,))
        _, u_t = jax.jvp(lambda t: net(x, t), (t,), (ones,))
        residual = u_t + u * u_x - viscosity * u_xx
        return (residual**2).mean() + ((net(edge[:, :1], edge[:, 1:]) - known) ** 2).mean()

    x, t = random.random((2, 1000, 1), np.float32)
    edge = np.zeros((100, 2), np.float32)  # Half are at the start, and half on the two walls.
    edge[:50, 0] = random.uniform(-1, 1, 50)
    edge[50:, 0], edge[50:, 1] = random.choice([-1, 1], 50), random.random(50)
    batch = 2 * x - 1, t, edge, -np.sin(np.pi * edge[:, :1])
    return library.train(Network(module, loss, batch, is_ported=True))


def u_net(library: Library, random: Generator) -> Call:
    """Segmenting 8 images of 48 × 48, with 8, 16 and 32 channels and a Dice loss."""

    def dice_loss(p: Any, mask: Any) -> Any:
        return 1 - (2 * (p * mask).sum() + 1) / (p.sum() + mask.sum() + 1)

    def module(torch: Any) -> Any:
        nn, F = torch.nn, torch.nn.functional

        def block(given: int, made: int) -> Any:
            first, second = (nn.Conv2d(n, made, 3, padding=1) for n in (given, made))
            return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.down1, self.down2, self.bottom = block(1, 8), block(8, 16), block(16, 32)
                self.grow2, self.up2 = nn.ConvTranspose2d(32, 16, 2, stride=2), block(32, 16)
                self.grow1, self.up1 = nn.ConvTranspose2d(16, 8, 2, stride=2), block(16, 8)
                self.head = nn.Conv2d(8, 1, 1)

            def forward(self, x: Any, mask: Any) -> Any:
                fine = self.down1(x)
                coarse = self.down2(F.max_pool2d(fine, 2))
                x = self.bottom(F.max_pool2d(coarse, 2))
                x = self.up2(torch.cat([self.grow2(x), coarse], dim=1))
                x = self.up1(torch.cat([self.grow1(x), fine], dim=1))
                return dice_loss(torch.sigmoid(self.head(x)), mask)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, mask: Any) -> Any:
        xp, axes = jax.numpy, ("NHWC", "HWIO", "NHWC")

        def block(name: str, x: Any) -> Any:
            for layer in (f"{name}.0", f"{name}.2"):
                kernel = w[f"{layer}.weight"].transpose(2, 3, 1, 0)
                x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=axes)
                x = jax.nn.relu(x + w[f"{layer}.bias"])
            return x

        def pool(x: Any) -> Any:
            n, height, width, channels = x.shape
            return x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))

        def grow(name: str, x: Any, skip: Any) -> Any:
            """The patches do not overlap, so this transposed convolution is one product."""
            x = xp.einsum("nhwc,cdij->nhiwjd", x, w[f"{name}.weight"]).reshape(skip.shape)
            return xp.concatenate([x + w[f"{name}.bias"], skip], 3)

        fine = block("down1", x.transpose(0, 2, 3, 1))
        coarse = block("down2", pool(fine))
        x = block("up2", grow("grow2", block("bottom", pool(coarse)), coarse))
        x = block("up1", grow("grow1", x, fine))
        return dice_loss(jax.nn.sigmoid(x @ w["head.weight"].ravel() + w["head.bias"]), mask[:, 0])

    images = normal(random, 8, 1, 48, 48)
    return library.train(Network(module, loss, (images, (images > 0.5).astype(np.float32))))


def normalising_flow(library: Library, random: Generator) -> Call:
    """RealNVP with six couplings of width 64, on 256 points in the plane."""

    def module(torch: Any) -> Any:
        nn = torch.nn

        class Flow(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.couplings = nn.ModuleList(
                    [_perceptron(nn, nn.LeakyReLU, 1, 64, 64, 2) for _ in range(6)]
                )

            def forward(self, x: Any) -> Any:
                a, b, log_determinant = x[:, :1], x[:, 1:], 0.0
                for coupling in self.couplings:
                    out = coupling(a)
                    log_scale, shift = torch.tanh(out[:, :1]), out[:, 1:]
                    a, b = b * torch.exp(log_scale) + shift, a
                    log_determinant = log_determinant + log_scale
                return ((a**2 + b**2) / 2 - log_determinant).mean() + math.log(2 * math.pi)

        return Flow()

    def loss(jax: Any, w: Weights, x: Any) -> Any:
        a, b, log_determinant = x[:, :1], x[:, 1:], 0.0
        for i in range(6):
            out = _apply_perceptron(w, f"couplings.{i}", jax.nn.leaky_relu, 3, a)
            log_scale, shift = jax.numpy.tanh(out[:, :1]), out[:, 1:]
            a, b = b * jax.numpy.exp(log_scale) + shift, a
            log_determinant = log_determinant + log_scale
        return ((a**2 + b**2) / 2 - log_determinant).mean() + math.log(2 * math.pi)

    return library.train(Network(module, loss, (normal(random, 256, 2),)))


def contrastive_pairs(library: Library, random: Generator) -> Call:
    """Two heads that match 128 pairs of features, 512 and 384 wide, with a learnt temperature."""

    def module(torch: Any) -> Any:
        nn, F = torch.nn, torch.nn.functional

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.images = _perceptron(nn, nn.SiLU, 512, 256, 64)
                self.texts = _perceptron(nn, nn.SiLU, 384, 256, 64)
                self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

            def forward(self, images: Any, texts: Any) -> Any:
                a, b = F.normalize(self.images(images)), F.normalize(self.texts(texts))
                scores, labels = self.log_scale.exp() * a @ b.T, torch.arange(len(a))
                return (F.cross_entropy(scores, labels) + F.cross_entropy(scores.T, labels)) / 2

        return Model()

    def loss(jax: Any, w: Weights, images: Any, texts: Any) -> Any:
        xp = jax.numpy

        def embed(name: str, x: Any) -> Any:
            x = _apply_perceptron(w, name, jax.nn.silu, 2, x)
            return x / xp.maximum(xp.linalg.norm(x, axis=1, keepdims=True), 1e-12)

        scores = xp.exp(w["log_scale"]) * embed("images", images) @ embed("texts", texts).T
        labels = xp.arange(len(scores))
        return (cross_entropy(jax, scores, labels) + cross_entropy(jax, scores.T, labels)) / 2

    batch = normal(random, 128, 512), normal(random, 128, 384)
    return library.train(Network(module, loss, batch))


JOBS = {
    "Ported PPO": proximal_policy,
    "Ported physics-informed network": physics_informed_network,
    "U-Net": u_net,
    "Normalising flow": normalising_flow,
    "Contrastive pairs": contrastive_pairs,
}
