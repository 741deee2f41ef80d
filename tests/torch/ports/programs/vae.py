"""A variational autoencoder of bumps on a line."""

import torch
from torch import nn, optim
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
PIXELS, LATENT = 32, 2


class VAE(nn.Module):
    def __init__(self, hidden=48):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Flatten(), nn.Linear(PIXELS, hidden), nn.SiLU(), nn.Linear(hidden, 2 * LATENT)
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, hidden),
            nn.ReLU(),
            nn.Linear(hidden, PIXELS),
            nn.Sigmoid(),
            nn.Unflatten(1, (1, PIXELS)),
        )

    def forward(self, x):
        mean, log_var = self.encoder(x).chunk(2, dim=1)
        z = mean
        if self.training:
            z = torch.randn_like(mean).mul(log_var.mul(0.5).exp_()).add_(mean)
        return self.decoder(z), mean, log_var


def negative_elbo(x, rebuilt, mean, log_var):
    error = F.binary_cross_entropy(rebuilt, x, reduction="sum")
    divergence = 0.5 * torch.sum(mean.pow(2) + log_var.exp() - log_var - 1)
    return (error + divergence) / x.size(0)


centres = torch.rand(256, 1, 1)
bumps = ((torch.linspace(0, 1, PIXELS) - centres).abs() < 0.2).to(centres.dtype)
loader = DataLoader(TensorDataset(bumps), batch_size=48, shuffle=True, drop_last=True)

model = VAE()
optimizer = optim.Adam(model.parameters(), lr=1e-2)
scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=10, gamma=0.5)

losses = []
for _ in range(25):
    for (x,) in loader:
        loss = negative_elbo(x, *model(x))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    scheduler.step()

model.eval()
with torch.inference_mode():
    rebuilt, codes, _ = model(bumps)
    print(f"pixels right: {((rebuilt > 0.5) == bumps.bool()).float().mean():.3f}")
    print("spread of the codes:", codes.std(dim=0).cpu().numpy().round(3))
    for sample in model.decoder(torch.randn(3, LATENT)).squeeze(1):
        print("".join("#" if pixel > 0.5 else "." for pixel in sample))
