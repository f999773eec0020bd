"""CLIP's two towers for inference: open_clip's weights, with the work that no output needs left out.

N frames or sentences, L tokens, W width, H heads, P distinct prefixes.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qtgvqa.features.clip.weights import ARCHITECTURE, FILE_NAME, REPOSITORY
from qtgvqa.features.errors import WeightsError

_QUICK_GELU_SLOPE = 1.702


def load_clip(weights: Path) -> open_clip.CLIP:
    # On the meta device no time goes into a random start that the file then replaces.
    with torch.device("meta"):
        clip = open_clip.CLIP(**open_clip.get_model_config(ARCHITECTURE))
    try:
        state = open_clip.factory.load_state_dict(str(weights))
        clip.load_state_dict({name: tensor.float() for name, tensor in state.items()}, assign=True)
    except Exception as error:
        raise WeightsError(
            f"{weights}: not ViT-B/32 weights in open_clip's format ({str(error)[:200]}). "
            f"Use {FILE_NAME} from huggingface.co/{REPOSITORY}."
        ) from error
    return clip.requires_grad_(False)


class _Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.detach().to(dtype))
        self.bias = None if bias is None else nn.Buffer(bias.detach().to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.to(self.weight.dtype), self.weight, self.bias)


class _Block(nn.Module):
    """Matrix products run in `dtype`; the residual stream and the norms stay in float32."""

    def __init__(self, block: open_clip.transformer.ResidualAttentionBlock, dtype: torch.dtype) -> None:
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self.heads = attention.num_heads
        self.attention_norm, self.mlp_norm = _copy_norm(block.ln_1), _copy_norm(block.ln_2)
        self.qkv = _Linear(attention.in_proj_weight, attention.in_proj_bias, dtype)
        self.out = _Linear(attention.out_proj.weight, attention.out_proj.bias, dtype)
        # QuickGELU(x) = SiLU(1.702 x) / 1.702: with the factors in the weights, it is one in-place kernel.
        self.up = _Linear(mlp.c_fc.weight * _QUICK_GELU_SLOPE, mlp.c_fc.bias * _QUICK_GELU_SLOPE, dtype)
        self.down = _Linear(mlp.c_proj.weight / _QUICK_GELU_SLOPE, mlp.c_proj.bias, dtype)

    def forward(self, x: Tensor, attend: Callable[[Tensor], Tensor], keep: Callable[[Tensor], Tensor]) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))  # [..., 3, H, W/H]
        x = keep(x) + self.out(keep(attend(qkv)))
        return x + self.down(F.silu(self.up(self.mlp_norm(x)), inplace=True))


def _copy_norm(norm: nn.LayerNorm) -> nn.LayerNorm:
    """Each device's tower needs its own, since `to` moves a module in place."""
    copy = nn.LayerNorm(list(norm.normalized_shape), norm.eps)
    copy.load_state_dict(norm.state_dict())
    return copy


def _attention(qkv: Tensor, is_causal: bool = False) -> Tensor:
    """[N, L, 3, H, W/H] to [N, L, W]."""
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(query, key, value, is_causal=is_causal).transpose(1, 2).flatten(2)


def _run_blocks(
    blocks: nn.ModuleList, x: Tensor, attend: Callable[[Tensor], Tensor], pooled: Callable[[Tensor], Tensor]
) -> Tensor:
    """Only the pooled tokens go through the rest of the last block."""
    for block in blocks[:-1]:
        x = block(x, attend, lambda tokens: tokens)
    return blocks[-1](x, attend, pooled)


class ImageTower(nn.Module):
    def __init__(self, clip: open_clip.CLIP, dtype: torch.dtype) -> None:
        super().__init__()
        visual = clip.visual
        self.patch_size = visual.conv1.kernel_size[0]
        self.mean = nn.Buffer(255 * torch.tensor(open_clip.OPENAI_DATASET_MEAN)[:, None, None])
        self.std = nn.Buffer(255 * torch.tensor(open_clip.OPENAI_DATASET_STD)[:, None, None])
        self.patch_embedding = _Linear(visual.conv1.weight.flatten(1), None, dtype)
        self.class_token = nn.Buffer(visual.class_embedding.detach())
        self.positions = nn.Buffer(visual.positional_embedding.detach())
        self.first_norm, self.last_norm = _copy_norm(visual.ln_pre), _copy_norm(visual.ln_post)
        self.blocks = nn.ModuleList(_Block(block, dtype) for block in visual.transformer.resblocks)
        self.projection = nn.Buffer(visual.proj.detach())

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [N, 3, 224, 224] to float32 [N, 512]."""
        size = self.patch_size
        x = (pixels - self.mean).div_(self.std).to(self.patch_embedding.weight.dtype)
        patches = x.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 1, 4, 5)  # [N, 7, 7, 3, 32, 32]
        x = self.patch_embedding(patches.flatten(3).flatten(1, 2))  # [N, 49, W]
        x = self.first_norm(torch.cat([self.class_token.expand(len(x), 1, -1), x], 1) + self.positions)
        return self.last_norm(_run_blocks(self.blocks, x, _attention, lambda x: x[:, 0])) @ self.projection


class TextTower(nn.Module):
    def __init__(self, clip: open_clip.CLIP, dtype: torch.dtype) -> None:
        super().__init__()
        self.vocabulary = nn.Buffer(clip.token_embedding.weight.detach())
        self.positions = nn.Buffer(clip.positional_embedding.detach())
        self.blocks = nn.ModuleList(_Block(block, dtype) for block in clip.transformer.resblocks)
        self.last_norm = _copy_norm(clip.ln_final)
        self.projection = nn.Buffer(clip.text_projection.detach())

    def forward(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """Token lists, each closed by end-of-text, to float32 [N, 512].

        Under causal attention a token's state depends on its prefix alone, so each prefix is computed once.
        """
        longest = max(map(len, sentences))
        prefix_ids: dict[tuple[int, int], int] = {}
        first_seen: list[tuple[int, int, int]] = []  # a prefix's last token, and the row and column it stands in
        paths = []
        for row, tokens in enumerate(sentences):
            path, prefix = [], -1
            for column, token in enumerate(tokens):
                prefix = prefix_ids.setdefault((prefix, token), len(first_seen))
                if prefix == len(first_seen):
                    first_seen.append((token, row, column))
                path.append(prefix)
            paths.append(path + [prefix] * (longest - len(path)))
        prefixes = torch.tensor(paths, device=self.positions.device)  # [N, L]
        last_tokens, rows, columns = torch.tensor(first_seen, device=self.positions.device).T  # [P] each

        def attend(qkv: Tensor) -> Tensor:
            padded = qkv.index_select(0, prefixes.flatten()).unflatten(0, prefixes.shape)
            return _attention(padded, is_causal=True).flatten(0, 1).index_select(0, rows * longest + columns)

        x = self.vocabulary[last_tokens] + self.positions[columns]  # [P, W]
        return self.last_norm(_run_blocks(self.blocks, x, attend, lambda x: x[prefixes[:, -1]])) @ self.projection
