models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2]
samples: true
length: 2
mappings: 3
orders: 2
test_size: 2
mapping_demonstrations: 1
