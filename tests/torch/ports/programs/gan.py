"""A convolutional GAN that draws a bright disc on a dark ground."""

import torch
import torch.nn as nn
import torch.optim as optim

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
NOISE, BATCH = 6, 16

axis = torch.linspace(-1, 1, 8)
rows, columns = torch.meshgrid(axis, axis, indexing="ij")
disc = torch.where(rows**2 + columns**2 < 0.6, 0.7, -0.7)


def weights_init(module):
    name = type(module).__name__
    if "Conv" in name:
        module.weight.data.normal_(0.0, 0.02)
    elif "BatchNorm" in name:
        nn.init.normal_(module.weight.data, 1.0, 0.02)
        module.bias.data.zero_()


artist = nn.Sequential(
    nn.ConvTranspose2d(NOISE, 16, 4, 1, 0, bias=False),
    nn.BatchNorm2d(16),
    nn.ReLU(True),
    nn.ConvTranspose2d(16, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
)
critic = nn.Sequential(
    nn.Conv2d(1, 8, 4, 2, 1, bias=False),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(8, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
)
model = nn.ModuleDict({"artist": artist, "critic": critic}).to(device)
model.apply(weights_init)

criterion = nn.BCELoss()
artist_optimizer = optim.Adam(artist.parameters(), lr=5e-3, betas=(0.5, 0.999))
critic_optimizer = optim.Adam(critic.parameters(), lr=5e-3, betas=(0.5, 0.999))
fixed_noise = torch.randn(64, NOISE, 1, 1, device=device)

losses, distances = [], []
for _ in range(150):
    real = disc.expand(BATCH, 1, -1, -1) + 0.2 * torch.randn(BATCH, 1, 8, 8)
    fake = artist(torch.randn(BATCH, NOISE, 1, 1, device=device))

    critic.zero_grad()
    label = torch.full((real.size(0),), 0.9, device=device)
    on_real = criterion(critic(real).view(-1), label)
    on_real.backward()
    label.fill_(0)
    on_fake = criterion(critic(fake.detach()).view(-1), label)
    on_fake.backward()
    critic_optimizer.step()

    artist.zero_grad()
    label.fill_(1)
    loss = criterion(critic(fake).view(-1), label)
    loss.backward()
    artist_optimizer.step()

    losses.append([(on_real + on_fake).item(), loss.item()])
    distances.append((fake.detach().mean(0) - disc).abs().mean().item())

artist.eval()
with torch.no_grad():
    picture = artist(fixed_noise).mean(dim=0).squeeze().cpu().numpy()
for row in picture:
    print("".join("#" if pixel > 0 else "." for pixel in row))
