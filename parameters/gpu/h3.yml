preset: gpu
models: [Qwen/Qwen2.5-7B]
datasets: [cr, sst2, ag_news, dbpedia]
samples: false
length: 32
mappings: 200
orders: 4
test_size: 128
queries_per_demonstration: 64
mapping_demonstrations: 16
