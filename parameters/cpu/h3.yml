# A correlation takes over a hundred mappings, which RA can afford only on the small models.
preset: cpu
seed: 2027
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - EleutherAI/pythia-70m
  - EleutherAI/pythia-410m
datasets: [sst2, dbpedia]
samples: false
length: 32
mapping_demonstrations: 2
mappings: 160
natural_mappings: 20
once_mappings: 160
orders: 4
words_per_order: 200
test_size: 64
queries_per_demonstration: 32
per_model:
  HuggingFaceTB/SmolLM2-360M: {datasets: [dbpedia], mappings: 100, natural_mappings: 12, once_mappings: 24}
  EleutherAI/pythia-410m: {datasets: [dbpedia], mappings: 100, natural_mappings: 12, once_mappings: 24}
