# The published models that transformers loads with no code of their own; docs/longiclbench.md lists
# the rest. The "thesis" variant is the published protocol, with its single demonstration.
preset: paper
models:
  - google/gemma-7b
  - togethercomputer/LLaMA-2-7B-32K
  - Qwen/Qwen1.5-7B
  - TIGER-Lab/Mistral-7B-Base-V0.2
  - Yukang/Llama-2-7b-longlora-100k-ft
  - 01-ai/Yi-6B-200K
  - state-spaces/mamba-2.8b-hf
datasets: [goemotions, banking77, tacred, few_nerd, dialogre, discovery]
samples: false
rounds: [1, 2, 3, 4, 5]
modes: [free, constrained, likelihood]
repeats: 5
test_size: 500
variants: [thesis, grouped, trailing space]
variant_modes: [free]
variant_rounds: 3
grouped_rounds: 3
