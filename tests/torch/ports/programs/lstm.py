"""An LSTM that predicts sequences of uneven length, by truncated backpropagation through time."""

import math

import torch
import torch.nn as nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

torch.manual_seed(0)
PAD, SYMBOLS, HIDDEN, LAYERS, WINDOW = 0, 8, 24, 2, 6


def counting(start, stride, length):
    """Counts round a ring. It takes two symbols to know the stride."""
    return torch.LongTensor([1 + (start + stride * i) % (SYMBOLS - 1) for i in range(length)])


def collate(sequences):
    padded = pad_sequence(sequences, batch_first=True, padding_value=PAD)
    return padded[:, :-1], padded[:, 1:]


class Predictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, 12, padding_idx=PAD)
        self.lstm = nn.LSTM(12, HIDDEN, num_layers=LAYERS, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        self.readout = nn.Linear(HIDDEN, SYMBOLS)
        self.readout.weight.data.uniform_(-0.5, 0.5)
        self.readout.bias.data.fill_(0)

    def blank_state(self, batch_size):
        like = next(self.parameters())
        return tuple(like.new_zeros(LAYERS, batch_size, HIDDEN) for _ in range(2))

    def forward(self, symbols, state=None):
        features, state = self.lstm(self.embedding(symbols), state)
        return self.readout(self.dropout(features)), state


sequences = [counting(i, 1 + i % 2, 9 + i % 5) for i in range(64)]
loader = DataLoader(sequences, batch_size=16, shuffle=True, collate_fn=collate)
model = Predictor()
criterion = nn.CrossEntropyLoss(ignore_index=PAD)
rate = 2.0

losses = []
for epoch in range(15):
    for inputs, targets in loader:
        state = model.blank_state(inputs.size(0))
        for x, y in zip(inputs.split(WINDOW, 1), targets.split(WINDOW, 1), strict=True):
            state = tuple(part.detach() for part in state)
            logits, state = model(x, state)
            loss = criterion(logits.permute(0, 2, 1), y)
            model.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm=0.5)
            for p in model.parameters():
                p.data.add_(p.grad.data, alpha=-rate)
            losses.append(loss.item())
    if epoch % 5 == 4:
        rate /= 2
        print(f"epoch {epoch}: perplexity {math.exp(losses[-1]):.3f}")

model.eval()
with torch.no_grad():
    inputs, targets = collate(sequences)
    _, guesses = torch.max(model(inputs)[0], 2)
    counted = targets != PAD
    print(f"accuracy {(guesses == targets)[counted].sum() / counted.sum():.3f}")
