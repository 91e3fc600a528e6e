preset: quick
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2]
samples: true
lengths: [4, 32]
repeats: 10
test_size: 20
queries_per_demonstration: 20
control_repeats: 1
