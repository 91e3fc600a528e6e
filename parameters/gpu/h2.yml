preset: gpu
device: gpu
models: [Qwen/Qwen3-1.7B-Base, Qwen/Qwen3-4B-Base, Qwen/Qwen3-8B-Base]
datasets: [cr, sst2, ag_news, dbpedia]
samples: false
lengths: [1, 2, 4, 8, 16, 32, 64, 128]
length: 32
repeats: 40
test_size: 128
queries_per_demonstration: 64
control_repeats: 20
shares: [0, 0.1, 0.25, 0.5, 0.75, 1]
mappings: 400
mapping_demonstrations: 16
once_mappings: 400
