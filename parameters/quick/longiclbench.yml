preset: quick
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [banking77]
samples: true
rounds: [1, 2]
modes: [free, constrained, likelihood]
repeats: 1
test_size: 16
variants: [grouped, trailing space, numbered, retrieved]
variant_modes: [free]
variant_rounds: 1
grouped_rounds: 2
retrieved_examples: 4
