preset: cpu
seed: 2027
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - HuggingFaceTB/SmolLM2-1.7B
  - HuggingFaceTB/SmolLM2-135M@random
datasets: [sst2]
samples: false
repeats: 48
layer_step: 2
per_model:
  HuggingFaceTB/SmolLM2-1.7B: {repeats: 18}
  HuggingFaceTB/SmolLM2-135M@random: {repeats: 12}
