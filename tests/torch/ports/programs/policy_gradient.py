"""REINFORCE with a learned baseline, in a corridor whose exit is at the right end."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical

torch.manual_seed(0)
CELLS, PATIENCE, DISCOUNT = 6, 30, 0.9


class Corridor:
    def reset(self):
        self.cell = self.time = 0
        return np.eye(CELLS)[self.cell]

    def step(self, action):
        self.cell = max(0, self.cell + (-1, 0, 1)[action])
        self.time += 1
        out = self.cell == CELLS - 1
        return np.eye(CELLS)[self.cell], 1.0 if out else -0.05, out or self.time == PATIENCE


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(CELLS, 16)
        self.actor = nn.Linear(16, 3)
        self.critic = nn.Linear(16, 1)

    def forward(self, observation):
        features = torch.tanh(self.body(observation))
        return Categorical(F.softmax(self.actor(features), dim=-1)), self.critic(features)


def play(env, agent):
    observation, done, steps = env.reset(), False, []
    while not done:
        policy, value = agent(torch.Tensor(observation).unsqueeze(0))
        action = policy.sample()
        observation, reward, done = env.step(action.item())
        steps.append((policy.log_prob(action), policy.entropy(), value, reward))
    return zip(*steps, strict=True)


env, model = Corridor(), Agent()
optimizer = torch.optim.RMSprop(model.parameters(), lr=3e-3)

losses, lengths = [], []
for _ in range(100):
    log_probs, entropies, values, rewards = play(env, model)
    returns = torch.zeros(len(rewards) + 1)
    for t in reversed(range(len(rewards))):
        returns[t] = rewards[t] + DISCOUNT * returns[t + 1]
    returns, values = returns[:-1], torch.cat(values).squeeze(-1)
    advantages = (returns - values).detach() / (torch.std(returns) + 0.1)

    loss = -(torch.cat(log_probs) * advantages).mean()
    loss += 0.5 * F.smooth_l1_loss(values, returns)
    loss -= 0.01 * torch.stack(entropies).mean()
    optimizer.zero_grad()
    loss.backward()
    for p in model.parameters():
        p.grad.data.clamp_(-1, 1)
    optimizer.step()
    losses.append(loss.item())
    lengths.append(len(rewards))

with torch.no_grad():
    policy, _ = model(torch.eye(CELLS)[:-1])
print("steps to the exit:", lengths[-10:])
print("best actions:", policy.probs.max(dim=1)[1].tolist())
