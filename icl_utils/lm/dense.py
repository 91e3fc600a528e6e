"""Mean-pooled text vectors, as Contriever makes them."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from icl_utils.lm import NoDevice
from icl_utils.lm.checkpoint import loading
from icl_utils.lm.devices import pick_device
from icl_utils.lm.files import find_files
from icl_utils.lm.kernel.precision import products
from icl_utils.lm.kernel.threads import spin_only_on_free_cores
from icl_utils.lm.progress import call_bar

_BATCH = 64


class DenseEncoder:
    def __init__(self, name: str, device: str | None) -> None:
        try:
            self.device = pick_device(device)
        except NoDevice:
            if device:
                raise
            self.device = torch.device("cpu")  # it is small, and the run may have asked for the CPU
        with loading(name):
            files = find_files(name)
            files.fetch_weights()
            self.tokenizer = AutoTokenizer.from_pretrained(files.folder)
            self.network = AutoModel.from_pretrained(files.folder)
        self.network.to(self.device).eval()
        spin_only_on_free_cores()

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.zeros((len(texts), self.network.config.hidden_size), dtype=np.float32)
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))  # for less padding
        with call_bar(len(texts), "texts") as advance, torch.inference_mode(), products("ieee"):
            for start in range(0, len(order), _BATCH):
                rows = order[start : start + _BATCH]
                batch = self.tokenizer(
                    [texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt"
                ).to(self.device)
                hidden = self.network(**batch).last_hidden_state.float()
                mask = batch["attention_mask"].unsqueeze(-1)
                vectors[rows] = ((hidden * mask).sum(1) / mask.sum(1)).cpu().numpy()
                advance(len(rows))
        return vectors
