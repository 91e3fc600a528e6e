preset: quick
models: [HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-135M@random]
datasets: [sst2]
samples: true
repeats: 12
layer_step: 2
per_model:
  HuggingFaceTB/SmolLM2-135M@random: {length: 4, repeats: 8, test_size: 12, layer_step: 7}
