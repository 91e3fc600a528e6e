preset: quick
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2, ag_news]
tau_g_only: [AG News, sample-news, DBpedia]
samples: true
length: 16
mappings: 3
orders: 4
words_per_order: 200
test_size: 32
queries_per_demonstration: 20
mapping_demonstrations: 2
once_mappings: 42
