# The seed played no part in designing the tests or in sizing this preset.
preset: cpu
seed: 2027
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M
  - HuggingFaceTB/SmolLM2-1.7B
  - EleutherAI/pythia-70m
  - EleutherAI/pythia-410m
datasets: [sst2, cr, ag_news]
samples: false
lengths: [2, 32]
repeats: 16
test_size: 32
queries_per_demonstration: 32
control_repeats: 0
length: 32
per_model:
  HuggingFaceTB/SmolLM2-135M: {lengths: [2, 8, 32], repeats: 20, control_repeats: 5}
  HuggingFaceTB/SmolLM2-360M: {datasets: [sst2, cr]}
  EleutherAI/pythia-410m: {datasets: [sst2, cr]}
  HuggingFaceTB/SmolLM2-1.7B: {datasets: [sst2], lengths: [32], repeats: 8}
