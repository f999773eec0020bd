"""CLIP's two towers for inference: open_clip's weights, with the work that no output needs left out.

N frames or sentences, L tokens, W width, H heads, P distinct prefixes.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch
import torch.nn.functional as F
from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from torch import Tensor, nn

from qtgvqa.features.clip.int8 import spreading_basis
from qtgvqa.features.clip.linear import EXACT, Layers, Linear, NormedLinear
from qtgvqa.features.clip.weights import ARCHITECTURE, FILE_NAME, REPOSITORY
from qtgvqa.features.errors import WeightsError

_QUICK_GELU_SLOPE = 1.702
_GREY = 128
# Any other key of a model's configuration changes what its towers compute.
_PLAIN_MODEL_KEYS = {"embed_dim", "quick_gelu", "vision_cfg", "text_cfg"}
_PLAIN_IMAGE_KEYS = {"image_size", "layers", "width", "patch_size", "head_width", "mlp_ratio"}
_PLAIN_TEXT_KEYS = {"context_length", "vocab_size", "width", "heads", "layers"}

_Step = Callable[[Tensor], Tensor]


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


def has_plain_image_tower(config: Mapping[str, Any]) -> bool:
    vision = config["vision_cfg"]
    is_resnet = isinstance(vision.get("layers"), list | tuple)
    return config.keys() <= _PLAIN_MODEL_KEYS and vision.keys() <= _PLAIN_IMAGE_KEYS and not is_resnet


def has_plain_text_tower(config: Mapping[str, Any]) -> bool:
    return config.keys() <= _PLAIN_MODEL_KEYS and config["text_cfg"].keys() <= _PLAIN_TEXT_KEYS


def pixel_statistics(clip: open_clip.CLIP) -> Tensor:
    """The mean and the standard deviation [2, 3, 1, 1] of pixels from 0 to 255."""
    settings = open_clip.get_model_preprocess_cfg(clip)
    pair = settings.get("mean", open_clip.OPENAI_DATASET_MEAN), settings.get("std", open_clip.OPENAI_DATASET_STD)
    return 255 * torch.tensor(pair)[..., None, None]


def _after_norm(
    norm: nn.LayerNorm, weight: Tensor, bias: Tensor | float, basis: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The weight and bias that read the residual stream, in `basis`, after a LayerNorm without gain or bias."""
    scaled = weight * norm.weight
    return scaled if basis is None else _times(scaled, basis), weight @ norm.bias + bias


def _into_stream(weight: Tensor, bias: Tensor, basis: Tensor | None) -> tuple[Tensor, Tensor]:
    return (weight, bias) if basis is None else (_times(basis.T, weight), bias @ basis)


def _times(left: Tensor, right: Tensor) -> Tensor:
    """left @ right, on the quickest kernel. These products take much of the time that building a tower takes."""
    return Linear(right.T, right.new_zeros(right.shape[1]), right.device, right.dtype)(left.contiguous())


class _Block:
    """Matrix products run in `dtype`; the residual stream and the norms stay in float32."""

    def __init__(
        self,
        block: ResidualAttentionBlock,
        device: torch.device,
        dtype: torch.dtype,
        layers: Layers,
        basis: Tensor | None,
    ) -> None:
        attention, up, down = block.attn, block.mlp.c_fc, block.mlp.c_proj
        reading, writing = layers
        self.heads = attention.num_heads
        weight, bias = _after_norm(block.ln_1, attention.in_proj_weight, attention.in_proj_bias, basis)
        width = weight.shape[1]
        for part in (weight, bias):
            part[:width] *= (width / self.heads) ** -0.5  # attention's scale, on the queries
        self.qkv = reading(weight, bias, device, dtype)
        self.out = writing(*_into_stream(attention.out_proj.weight, attention.out_proj.bias, basis), device, dtype)
        # QuickGELU(x) = SiLU(1.702 x) / 1.702, and the factors go into the weights.
        slope, activation = (_QUICK_GELU_SLOPE, "swish") if isinstance(block.mlp.gelu, QuickGELU) else (1, "gelu")
        weight, bias = _after_norm(block.ln_2, up.weight, up.bias, basis)
        self.up = reading(weight * slope, bias * slope, device, dtype, activation)
        self.down = writing(*_into_stream(down.weight / slope, down.bias, basis), device, dtype)

    def __call__(self, x: Tensor, attend: _Step, keep: _Step) -> Tensor:
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1))  # [..., 3, H, W/H]
        x = keep(x).add_(self.out(keep(attend(qkv))))
        return x.add_(self.down(self.up(x)))


class _Transformer:
    """Blocks, the last norm and the projection. With a basis, which int8 needs, the stream is in it."""

    def __init__(
        self,
        blocks: Sequence[ResidualAttentionBlock],
        last_norm: nn.LayerNorm,
        projection: Tensor,
        device: torch.device,
        dtype: torch.dtype,
        layers: Layers = EXACT,
        basis: Tensor | None = None,
    ) -> None:
        self.blocks = [_Block(block, device, dtype, layers, basis) for block in blocks]
        self.projection = NormedLinear(*_after_norm(last_norm, projection.T, 0, basis), device, torch.float32)

    def __call__(self, x: Tensor, attend: _Step, pooled: _Step) -> Tensor:
        """Only the pooled tokens go through the rest of the last block. Overwrites x."""
        for block in self.blocks[:-1]:
            x = block(x, attend, lambda tokens: tokens)
        return self.projection(self.blocks[-1](x, attend, pooled))


def _attention(qkv: Tensor, is_causal: bool = False) -> Tensor:
    """[N, L, 3, H, W/H] to [N, L, W]."""
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    if query.is_cpu:  # at so few tokens, two plain products beat the fused kernel
        logits = query @ key.mT
        if is_causal:
            logits += logits.new_full(logits.shape[-2:], -torch.inf).triu(1)
        mixed = logits.softmax(-1) @ value
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=is_causal, scale=1)
    return mixed.transpose(1, 2).flatten(2)


class ImageTower:
    def __init__(self, clip: open_clip.CLIP, device: torch.device, dtype: torch.dtype, layers: Layers = EXACT) -> None:
        visual, self.dtype = clip.visual, dtype
        self.patch_size = visual.conv1.kernel_size[0]
        width = visual.conv1.out_channels
        # bfloat16 holds a pixel's 256 levels exactly, but not their normalised values: the weights do the normalising.
        mean, std = pixel_statistics(clip)
        weight = visual.conv1.weight / std
        self.patch_embedding = Linear(weight.flatten(1), (weight * (_GREY - mean)).sum((1, 2, 3)), device, dtype)
        self.class_token = visual.class_embedding.to(device)
        self.positions = visual.positional_embedding.to(device)
        basis = None if layers is EXACT else spreading_basis(width)
        self.first_norm: _Step
        if basis is None:
            gain, bias = visual.ln_pre.weight.to(device), visual.ln_pre.bias.to(device)
            self.first_norm = lambda x: F.layer_norm(x, (width,), gain, bias)
        else:
            self.first_norm = NormedLinear(*_after_norm(visual.ln_pre, basis.T, 0, None), device, torch.float32)
        parts = visual.transformer.resblocks, visual.ln_post, visual.proj
        self.transformer = _Transformer(*parts, device, dtype, layers, basis)

    def __call__(self, pixels: Tensor, all_tokens: bool = False) -> Tensor:
        """uint8 [N, 3, 224, 224] to float32 [N, 512], or to [N, 50, 512] with the class token first."""
        size = self.patch_size
        patches = pixels.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 1, 4, 5)  # [N, 7, 7, 3, 32, 32]
        x = self.patch_embedding(patches.flatten(3).flatten(1, 2).to(self.dtype).sub_(_GREY))  # [N, 49, W]
        x = self.first_norm(torch.cat([self.class_token.expand(len(x), 1, -1), x], 1) + self.positions)
        return self.transformer(x, _attention, lambda x: x if all_tokens else x[:, 0])


class TextTower:
    def __init__(self, clip: open_clip.CLIP, device: torch.device, dtype: torch.dtype) -> None:
        self.vocabulary = clip.token_embedding.weight.to(device)
        self.positions = clip.positional_embedding.to(device)
        self.transformer = _Transformer(clip.transformer.resblocks, clip.ln_final, clip.text_projection, device, dtype)

    def __call__(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """Token lists, each closed by end-of-text, to float32 [N, 512].

        Under causal attention a token's state depends on its prefix alone, so each prefix is computed once.
        """
        longest = max(map(len, sentences))
        prefix_ids: dict[tuple[int, int], int] = {}
        first_seen: list[tuple[int, int, int]] = []  # a prefix's last token, and the row and column it stands in
        paths = []
        for row, tokens in enumerate(sentences):
            path = []
            prefix = -1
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
        return self.transformer(x, attend, lambda x: x[prefixes[:, -1]])
