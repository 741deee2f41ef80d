"""A character-level GPT that learns a rhyme, and then recites it."""

import math

import torch
import torch.nn as nn
from torch.nn import functional as F

torch.manual_seed(0)
CONTEXT, WIDTH, HEADS, STEPS = 12, 24, 3, 80

text = "the rain in the lane fell on the hen and the hare. " * 8
alphabet = sorted(set(text))
tokens = torch.tensor([alphabet.index(letter) for letter in text], dtype=torch.long)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH), nn.Dropout(0.1)
        )
        self.register_buffer("visible", torch.tril(torch.ones(CONTEXT, CONTEXT)))

    def forward(self, x):
        batch, length, _ = x.size()
        parts = self.qkv(self.norm1(x)).split(WIDTH, dim=-1)
        q, k, v = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(-1, -2) / math.sqrt(q.size(-1))
        scores = scores.masked_fill(self.visible[:length, :length] == 0, -math.inf)
        mixed = (scores.softmax(dim=-1) @ v).transpose(1, 2).contiguous()
        x = x + self.out(mixed.view(batch, length, WIDTH))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters = nn.Embedding(len(alphabet), WIDTH)
        self.places = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, len(alphabet), bias=False)
        self.head.weight = self.letters.weight
        self.apply(self.initialise)

    def initialise(self, module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            nn.init.normal_(module.weight, std=0.05)
        if getattr(module, "bias", None) is not None:
            nn.init.zeros_(module.bias)

    def forward(self, ids):
        x = self.letters(ids) + self.places(torch.arange(ids.size(1), device=ids.device))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))

    @torch.no_grad()
    def recite(self, ids, count, top_k=3):
        for _ in range(count):
            logits = self(ids[:, -CONTEXT:])[:, -1] / 0.8
            best, _ = torch.topk(logits, top_k)
            logits[logits < best[:, -1:]] = -math.inf
            ids = torch.cat([ids, torch.multinomial(F.softmax(logits, dim=-1), 1)], dim=1)
        return ids


model = GPT()
groups = [
    {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, lr=1e-2, betas=(0.9, 0.95))
scheduler = torch.optim.lr_scheduler.LambdaLR(
    optimizer, lambda step: min((step + 1) / 10, 1 - 0.9 * step / STEPS)
)

losses = []
for _ in range(STEPS):
    starts = torch.randint(len(tokens) - CONTEXT, (16,))
    windows = torch.stack([tokens[start : start + CONTEXT + 1] for start in starts])
    logits = model(windows[:, :-1])
    loss = F.cross_entropy(logits.view(-1, logits.size(-1)), windows[:, 1:].reshape(-1))
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    scheduler.step()
    losses.append(loss.item())

model.eval()
print(f"{sum(p.numel() for p in model.parameters()):,} parameters, loss {loss:.3f}")
print("".join(alphabet[i] for i in model.recite(tokens[None, :4], 40)[0].tolist()))
