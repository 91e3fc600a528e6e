preset: smoke
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2]
samples: true
length: 2
repeats: 2
test_size: 4
layer_step: 12
