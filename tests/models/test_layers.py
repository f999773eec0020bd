import pytest
import torch
from torch import nn

from qtgvqa.models.layers import Attention, Dropout


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_equals_torchs(is_causal):
    torch.manual_seed(0)
    ours, theirs, x = Attention(12, 3, 0), nn.MultiheadAttention(12, 3, batch_first=True), torch.randn(2, 5, 12)
    theirs.in_proj_weight.data, theirs.out_proj = torch.cat([ours.query.weight, ours.key_value.weight]), ours.out
    mask = torch.ones(5, 5).triu(1).bool() if is_causal else None
    torch.testing.assert_close(ours(x, is_causal=is_causal), x + theirs(*[ours.norm(x)] * 3, attn_mask=mask)[0])


@pytest.mark.parametrize("share", [0, 0.1, 0.75])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    ones = torch.ones(333, 1001)
    dropped = Dropout(share)(ones)
    assert (dropped == 0).float().mean() == pytest.approx(share, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.015)
    assert Dropout(share).eval()(ones).equal(ones)
