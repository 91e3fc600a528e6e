# SemEval-2010 stands in for TacRED, which is licensed. Mamba is the thesis's recurrent model.
preset: gpu
device: gpu
models: [Qwen/Qwen3-1.7B-Base, Qwen/Qwen3-4B-Base, Qwen/Qwen3-8B-Base, state-spaces/mamba-2.8b-hf]
datasets: [banking77, goemotions, semeval2010, few_nerd, dialogre, discovery]
samples: false
rounds: [1, 2, 3, 4, 5]
modes: [free, constrained, likelihood, calibrated]
repeats: 10
test_size: 200
variants: [thesis, grouped, trailing space, numbered, retrieved]
variant_modes: [free, likelihood]
variant_rounds: 3
grouped_rounds: 3
retrieved_examples: 16
# The later rounds' gain is small, and takes this many demonstrations to bound.
per_dataset:
  BANKING77: {least_repeats: 60}
per_model:
  state-spaces/mamba-2.8b-hf:
    datasets: [banking77]
    rounds: [1, 2]
    modes: [free, likelihood]
    variants: []
    per_dataset: {}
