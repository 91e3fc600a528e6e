preset: quick
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2]
samples: true
lengths: [8, 16]
repeats: 5
test_size: 16
queries_per_demonstration: 16
shares: [0, 0.5, 1]
control_repeats: 3
mappings: 12
mapping_demonstrations: 2
