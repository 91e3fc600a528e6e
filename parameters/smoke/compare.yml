preset: smoke
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2]
samples: true
lengths: [0, 2]
selections: [balanced, retrieved]
repeats: 2
test_size: 2
encoder: null
most_states: 8
