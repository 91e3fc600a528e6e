# The texts are h1's, so a run of both computes ordinary ICL and RA once.
preset: cpu
seed: 2027
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - EleutherAI/pythia-70m
  - EleutherAI/pythia-410m
datasets: [sst2, cr, ag_news, dbpedia]
samples: false
lengths: [2, 32]
repeats: 16
test_size: 32
queries_per_demonstration: 32
shares: [0, 0.5, 1]
control_repeats: 0
length: 32
mapping_demonstrations: 2
mappings: 100
once_mappings: 160
per_model:
  HuggingFaceTB/SmolLM2-135M:
    {lengths: [2, 8, 32], repeats: 20, control_repeats: 3, mappings: 160, once_mappings: 300}
  HuggingFaceTB/SmolLM2-360M: {datasets: [sst2, cr, dbpedia]}
  EleutherAI/pythia-410m: {datasets: [sst2, cr, dbpedia]}
  EleutherAI/pythia-70m: {mappings: 160, once_mappings: 300}
