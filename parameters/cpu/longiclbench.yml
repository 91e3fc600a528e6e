# Three rounds of BANKING77 fill most of SmolLM2's context. Longer prompts do not fit, at no cost.
preset: cpu
models: [HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-360M]
datasets: [goemotions, banking77, semeval2010, few_nerd, dialogre]
samples: false
rounds: [1, 2, 3]
modes: [free, likelihood]
repeats: 5
test_size: 20
variants: [grouped, trailing space]
variant_modes: [free]
variant_rounds: 1
grouped_rounds: 2
retrieved_examples: 4
per_model:
  HuggingFaceTB/SmolLM2-360M:
    datasets: [banking77]
    rounds: [1, 2]
    modes: [free, constrained, likelihood]
    variants: [trailing space, numbered, retrieved]
