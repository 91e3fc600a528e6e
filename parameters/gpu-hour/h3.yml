preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base]
samples: false
datasets: [sst2, dbpedia]
length: 32
mappings: 160
natural_mappings: 20
once_mappings: 160
orders: 4
words_per_order: 200
test_size: 32
queries_per_demonstration: 64
mapping_demonstrations: 2
