"""A small network learns from random data, on two threads."""

from importlib import import_module

torch = import_module("torch")  # It is in an environment of its own.
nn = torch.nn
torch.set_num_threads(2)
model = nn.Sequential(
    nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 1024), nn.Linear(1024, 10)
)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(60):
    images, labels = torch.rand(128, 1, 16, 16), torch.randint(10, (128,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
