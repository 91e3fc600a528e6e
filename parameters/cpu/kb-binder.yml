# At three hops, small models are far from the ceiling.
preset: cpu
seed: 2027
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - EleutherAI/pythia-70m
  - EleutherAI/pythia-410m
datasets: [metaqa-3hop, metaqa-2hop, pathquestion-2hop]
samples: false
repeats: 20
test_size: 12
shots: 5
shot_sweep: [1, 20]
drafts: 6
retrieved_drafts: 1
max_draft_tokens: 80
per_model:
  HuggingFaceTB/SmolLM2-360M: {datasets: [metaqa-3hop], repeats: 16, test_size: 10, shot_sweep: [1]}
  EleutherAI/pythia-410m: {datasets: [metaqa-3hop], repeats: 16, test_size: 10, shot_sweep: [1]}
