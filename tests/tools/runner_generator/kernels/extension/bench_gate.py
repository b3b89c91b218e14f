import gate
import torch

SHAPES = [(64, 1000), (512, 4096)]

for M, N in SHAPES:
    x = torch.randn(M, N, device="cuda")
    g = torch.randn_like(x)
    gate.forward(x, g)
