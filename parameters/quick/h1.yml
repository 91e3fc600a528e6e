preset: quick
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2]
samples: true
lengths: [2, 8, 16]
repeats: 5
test_size: 16
queries_per_demonstration: 16
control_repeats: 4
