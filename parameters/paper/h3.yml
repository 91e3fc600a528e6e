preset: paper
device: gpu
models: [meta-llama/Llama-2-70b-hf]
dtype: float16
datasets: [cr, sst2, ag_news, dbpedia]
samples: false
length: 32
mappings: 500
orders: 4
test_size: 256
queries_per_demonstration: 1
mapping_demonstrations: 256
seed: 42
once_mappings: 500
