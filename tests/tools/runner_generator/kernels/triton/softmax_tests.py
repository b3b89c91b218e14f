import pytest
import torch
from softmax import softmax


@pytest.mark.parametrize("M", [1, 7])
@pytest.mark.parametrize("N", [100, 2048])
def test_rows_sum_to_one(M, N):
    x = torch.randn((M, N), device="cuda", dtype=torch.float32)
    torch.testing.assert_close(softmax(x).sum(dim=1), torch.ones(M, device="cuda"))
