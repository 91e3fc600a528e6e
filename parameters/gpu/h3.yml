preset: gpu
device: gpu
models: [Qwen/Qwen3-1.7B-Base, Qwen/Qwen3-4B-Base, Qwen/Qwen3-8B-Base]
datasets: [cr, sst2, ag_news, dbpedia]
samples: false
length: 32
mappings: 200
orders: 4
words_per_order: 200
test_size: 128
queries_per_demonstration: 64
mapping_demonstrations: 16
once_mappings: 200
