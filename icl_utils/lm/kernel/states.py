"""Read and replace the residual stream between blocks, whichever engine feeds the tokens.

A patched request ends in a *mark*, a negative id of its own. So every engine shares what comes
before that token, and nothing from there on, without knowing of patches.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.errors import UserError
from icl_utils.lm.kernel.tree import Request

_UNKNOWN = "{} has no single residual stream through a list of blocks, so it gives no states."


class Taps:
    """The hooks of one call. They replace the requests' states, and read those of `layers`."""

    def __init__(self, network: Any, requests: Sequence[Request], layers: Sequence[int]) -> None:
        self._requests, self._layers, self._name = requests, layers, type(network).__name__
        depth = network.config.get_text_config().num_hidden_layers
        lists = (m for m in network.get_decoder().modules() if isinstance(m, torch.nn.ModuleList))
        self._blocks: Any = next((blocks for blocks in lists if len(blocks) == depth), None)
        if self._blocks is None:
            raise UserError(_UNKNOWN.format(self._name))

    def marked(self) -> list[Request]:
        return [
            replace(r, context=np.append(r.context[:-1], np.int32(~i))) if r.patch else r
            for i, r in enumerate(self._requests)
        ]

    def run(self, forward: Callable[..., Any], tokens: np.ndarray, rows: Any, **inputs: Any) -> Any:
        """One pass. If layers are read, the states [1, row, layer, width] stand for the logits."""
        ids, found, tapped = tokens.flatten(), dict[int, Tensor](), list[int]()
        patches: dict[int, dict[int, np.ndarray]] = {layer: {} for layer in self._layers}
        for place in np.flatnonzero(ids < 0).tolist():
            request = self._requests[~ids[place]]
            assert request.patch
            ids[place], (layer, state) = request.context[-1], request.patch
            patches.setdefault(layer, {})[place] = state

        def tap(layer: int, _block: Any, _inputs: Any, output: Any) -> Any:
            stream = output if isinstance(output, Tensor) else output[0]
            if stream.shape[:-1] != np.atleast_2d(tokens).shape:
                raise UserError(_UNKNOWN.format(self._name))
            tapped.append(layer)
            flat = stream.flatten(0, 1)
            if self._layers:
                found[layer] = flat[list(rows)].float().cpu()
                return output
            flat = flat.clone()  # a user's hook may have returned a tensor that it keeps
            flat[list(patches[layer])] = torch.tensor(np.array([*patches[layer].values()])).to(flat)
            stream = flat.view(stream.shape)
            return stream if isinstance(output, Tensor) else (stream, *output[1:])

        with ExitStack() as hooks:
            for layer in patches:
                hooks.enter_context(self._blocks[layer].register_forward_hook(partial(tap, layer)))
            # States need no logits, but a user's hook on the head may count on a row of them.
            output = forward(
                ids.reshape(tokens.shape), rows[:1] if self._layers else rows, **inputs
            )
        if sorted(tapped) != sorted(patches):  # a block did not run, or ran twice
            raise UserError(_UNKNOWN.format(self._name))
        if self._layers:
            output.logits = torch.stack([found[layer] for layer in self._layers], 1)[None]
        return output
