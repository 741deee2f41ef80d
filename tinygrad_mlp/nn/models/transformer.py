"""Transformers. Sequences and masks are those of `MultiheadAttention`."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from numpy.typing import DTypeLike

from ...core.tensor import Tensor, wrap
from ...ops.arguments import as_count
from ...ops.device import check_device
from .. import init
from .._arguments import in_dtype
from ..activations.elementwise import relu
from ..activations.gelu import gelu
from ..layers.attention import MultiheadAttention, causal_mask
from ..layers.dropout import Dropout
from ..layers.linear import Linear
from ..layers.normalization import LayerNorm
from ..module import Module
from ..parameter import float_dtype
from .containers import ModuleList

Activation = str | Callable[[Tensor], Tensor]


def _as_function(activation: Activation) -> Callable[[Tensor], Tensor]:
    if activation in ("relu", "gelu"):
        return relu if activation == "relu" else gelu
    if not callable(activation) or isinstance(activation, type):
        raise ValueError(
            f"activation must be 'relu', 'gelu', a function or a module, not {activation!r}."
        )
    return activation


class _Layer(Module):
    _has_memory: ClassVar[bool]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        attention = partial(self._counterpart(MultiheadAttention), batch_first=batch_first)
        linear = partial(self._counterpart(Linear), bias=bias, dtype=dtype)
        norm = partial(self._counterpart(LayerNorm), eps=layer_norm_eps, bias=bias, dtype=dtype)
        drop = self._counterpart(Dropout)
        self.norm_first = norm_first
        self.self_attn = attention(d_model, nhead, dropout, bias, dtype=dtype)
        if self._has_memory:
            self.multihead_attn = attention(d_model, nhead, dropout, bias, dtype=dtype)
        self.linear1, self.dropout = linear(d_model, dim_feedforward), drop(dropout)
        self.linear2 = linear(dim_feedforward, d_model)
        self.norm1, self.dropout1 = norm(d_model), drop(dropout)
        self.norm2, self.dropout2 = norm(d_model), drop(dropout)
        if self._has_memory:
            self.norm3, self.dropout3 = norm(d_model), drop(dropout)
        self.activation = _as_function(activation)

    def _residual(
        self, input: Any, block: Callable[[Tensor], Tensor], norm: LayerNorm, dropout: Dropout
    ) -> Tensor:
        x = in_dtype(input, self.linear1.weight.dtype)
        return x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attending(
    attention: MultiheadAttention, memory: Any, mask: Any, padding: Any, is_causal: bool
) -> Callable[[Tensor], Tensor]:
    """A block that attends to `memory` or, without one, to its own input."""

    def block(x: Tensor) -> Tensor:
        source = x if memory is None else memory
        options = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
        return attention(x, source, source, need_weights=False, **options)[0]

    return block


class TransformerEncoderLayer(_Layer):
    """Self-attention, then a network of two layers. Each is added to its input and normalised."""

    _has_memory = False

    def forward(
        self,
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Tensor:
        own = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, own, self.norm1, self.dropout1)
        return self._residual(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`, which is an encoder's output."""

    _has_memory = True

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        if memory is None:
            raise TypeError("a decoder needs memory. Without one, use an encoder with is_causal.")
        own = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        other = _attending(
            self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        x = self._residual(tgt, own, self.norm1, self.dropout1)
        x = self._residual(x, other, self.norm2, self.dropout2)
        return self._residual(x, self._feed_forward, self.norm3, self.dropout3)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.num_layers = as_count("num_layers", num_layers)
        self.layers = self._counterpart(ModuleList)(copy.deepcopy(layer) for _ in range(num_layers))
        self.norm = norm

    def _through(self, x: Any, *inputs: Any, **options: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *inputs, **options)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer`, which start with equal weights, and then `norm`.

    `enable_nested_tensor` and `mask_check` choose a quicker path in PyTorch, and do nothing here.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Any,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        return self._through(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer`, which start with equal weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder of `src` (S, N, d_model), and a decoder of `tgt` (L, N, d_model) that reads it."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        def stack(kind: type[_Stack], part: type[_Layer], count: int) -> Module:
            options = dropout, activation, layer_norm_eps, batch_first, norm_first, bias
            layer = self._counterpart(part)(d_model, nhead, dim_feedforward, *options, dtype=dtype)
            norm = self._counterpart(LayerNorm)(d_model, layer_norm_eps, bias=bias, dtype=dtype)
            return self._counterpart(kind)(layer, count, norm)

        check_device(device)
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():  # So that the copies of a layer differ.
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    @classmethod
    def generate_square_subsequent_mask(
        cls, sz: int, device: object = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The causal mask of shape (sz, sz): −inf above the diagonal, and 0 elsewhere."""
        check_device(device)
        mask = causal_mask((as_count("sz", sz, 0),) * 2, float_dtype(dtype, cls._tensor_class))
        return wrap(mask, None, cls._tensor_class)

    def forward(
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
