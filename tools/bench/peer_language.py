"""PyTorch twins of models/gpt2.hpp and models/llama.hpp, with the same state keys."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def named(**children: nn.Module) -> Any:
    return nn.Sequential(OrderedDict(children))


class GptBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.ln_1, self.ln_2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = named(c_attn=nn.Linear(width, 3 * width), c_proj=nn.Linear(width, width))
        self.mlp = named(c_fc=nn.Linear(width, 4 * width), act=nn.GELU(), c_proj=nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Any:
        parts = self.attn.c_attn(self.ln_1(x)).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attn.c_proj(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.ln_2(x))


class Gpt(nn.Module):
    def __init__(self, positions: int, depth: int, width: int, heads: int) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(8192, width), nn.Embedding(positions, width)
        self.h, self.ln_f = nn.Sequential(*(GptBlock(width, heads) for _ in range(depth))), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.wte(tokens) + self.wpe.weight[: tokens.shape[1]]
        return functional.linear(self.ln_f(self.h(x)), self.wte.weight)


# The sizes of SmolLM2-135M.
WIDTH, HIDDEN, HEAD, KEY_HEADS, DEPTH = 576, 1536, 64, 3, 30


def dense(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


class LlamaBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shared = KEY_HEADS * HEAD
        self.self_attn = named(
            q_proj=dense(WIDTH, WIDTH),
            k_proj=dense(WIDTH, shared),
            v_proj=dense(WIDTH, shared),
            o_proj=dense(WIDTH, WIDTH),
        )
        self.mlp = named(
            gate_proj=dense(WIDTH, HIDDEN), up_proj=dense(WIDTH, HIDDEN), down_proj=dense(HIDDEN, WIDTH)
        )
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(WIDTH, 1e-5), nn.RMSNorm(WIDTH, 1e-5)

    def forward(self, x: Tensor, cosines: Tensor, sines: Tensor, past: Tensor, first: int) -> Any:
        def heads(y: Tensor) -> Tensor:
            return y.view(1, y.shape[1], -1, HEAD).transpose(1, 2)

        def rotated(y: Tensor) -> Tensor:
            return (y * cosines + y.roll(HEAD // 2, -1) * sines).to(y.dtype)

        attention, mlp, end = self.self_attn, self.mlp, first + x.shape[1]
        y = self.input_layernorm(x)
        past[0, :, :, first:end], past[1, :, :, first:end] = (
            rotated(heads(attention.k_proj(y))),
            heads(attention.v_proj(y)),
        )
        mixed = functional.scaled_dot_product_attention(
            rotated(heads(attention.q_proj(y))),
            past[0, :, :, :end],
            past[1, :, :, :end],
            is_causal=first == 0,
            enable_gqa=True,
        )
        x = x + attention.o_proj(mixed.transpose(1, 2).flatten(2))
        y = self.post_attention_layernorm(x)
        return x + mlp.down_proj(functional.silu(mlp.gate_proj(y)) * mlp.up_proj(y))


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = nn.ModuleList(LlamaBlock() for _ in range(DEPTH))
        self.model = named(embed_tokens=nn.Embedding(49152, WIDTH), layers=layers, norm=nn.RMSNorm(WIDTH, 1e-5))

    def new_cache(self, length: int) -> Tensor:
        return torch.zeros(DEPTH, 2, 1, KEY_HEADS, length, HEAD, dtype=self.model.norm.weight.dtype)

    def forward(self, tokens: Tensor, cache: Tensor, first: int) -> Tensor:
        """Takes a whole prompt, or one token from position `first`."""
        speeds = 100_000 ** (torch.arange(HEAD // 2, dtype=torch.float64) / -(HEAD // 2))
        angles = (torch.arange(tokens.shape[1]) + first)[:, None] * speeds
        cosines, sines = torch.cat([angles, angles], 1).cos().float(), torch.cat([-angles, angles], 1).sin().float()
        x = self.model.embed_tokens(tokens)
        for layer, past in zip(self.model.layers, cache, strict=True):
            x = layer(x, cosines, sines, past, first)
        return functional.linear(self.model.norm(x), self.model.embed_tokens.weight)
