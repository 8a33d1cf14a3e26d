"""The continuum paper's experiment: a trained ReLU network's B+ + B- follows f''."""

import numpy as np
import torch

import netwright as nw

torch.manual_seed(0)
units = 400
model = torch.nn.Sequential(torch.nn.Linear(1, units), torch.nn.ReLU(), torch.nn.Linear(units, 1))
with torch.no_grad():  # start with kinks all over the interval, facing both ways
    model[0].bias.copy_(-model[0].weight[:, 0] * torch.rand(units))
x = torch.linspace(0, 1, 500)[:, None]
optimiser = torch.optim.Adam(model.parameters(), 1e-2)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.998)
for _ in range(1200):
    optimiser.zero_grad()
    (model(x) - torch.sin(2 * torch.pi * x)).square().mean().backward()
    optimiser.step()
    schedule.step()

explanation = nw.explain(nw.from_torch(model), {"x": (0, 1)})
centres, right, left = explanation.curvature(10)
second = -4 * np.pi**2 * np.sin(2 * np.pi * centres)
agreement = np.corrcoef(right + left, second)[0, 1]
print(f"correlation of B+ + B- with f'': {agreement:.3f}")
assert agreement > 0.9

figure = nw.plot(explanation)
t = np.linspace(0, 1, 200)
figure.axes[1].plot(t, -4 * np.pi**2 * np.sin(2 * np.pi * t), "k--", label="f''")
figure.axes[1].legend()
figure.savefig("trained_curvature.png")
