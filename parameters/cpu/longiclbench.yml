# Three rounds of BANKING77 fill most of SmolLM2's context, and three of SemEval-2010 most of Pythia's.
# One round of DialogRE or Discovery fits neither.
preset: cpu
seed: 2027
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - EleutherAI/pythia-70m
  - EleutherAI/pythia-410m
datasets: [banking77, semeval2010]
samples: false
rounds: [1, 2, 3]
modes: [free, likelihood]
repeats: 16
test_size: 32
variants: [grouped]
variant_modes: [free]
grouped_rounds: 2
retrieved_examples: 4
per_dataset:
  BANKING77: {variants: [grouped, retrieved]}
per_model:
  HuggingFaceTB/SmolLM2-360M: {datasets: [semeval2010]}
  EleutherAI/pythia-70m: {datasets: [semeval2010]}
  EleutherAI/pythia-410m: {datasets: [semeval2010]}
