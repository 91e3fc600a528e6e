# The published models that transformers loads with no code of their own; docs/longiclbench.md lists
# the rest. The "thesis" variant is the published protocol, with its single demonstration.
preset: paper
device: gpu
models:
  - google/gemma-7b
  - togethercomputer/LLaMA-2-7B-32K
  - Qwen/Qwen1.5-7B
  - TIGER-Lab/Mistral-7B-Base-V0.2
  - Yukang/Llama-2-7b-longlora-100k-ft
  - 01-ai/Yi-6B-200K
  - state-spaces/mamba-2.8b-hf
datasets: [banking77, goemotions, tacred, few_nerd, dialogre, discovery]
samples: false
rounds: [1, 2, 3, 4, 5]
modes: [free, constrained, likelihood]
repeats: 5
test_size: 500
variants: [thesis, grouped, trailing space]
variant_modes: [free]
variant_rounds: 3
grouped_rounds: 3
per_model:
  # Its authors scale positions by 25 when they load it, for a context of 102,400.
  Yukang/Llama-2-7b-longlora-100k-ft:
    model_options:
      rope_parameters: {rope_type: linear, factor: 25.0, original_max_position_embeddings: 4096}
  # Its factor of 8 is of LLaMA 2's 4,096 positions, for a context of 32,768.
  togethercomputer/LLaMA-2-7B-32K:
    model_options:
      rope_parameters: {original_max_position_embeddings: 4096}
