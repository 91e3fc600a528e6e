# SemEval-2010 stands in for TacRED, which is licensed. It and DialogRE come from the data folder.
preset: gpu
models: [Qwen/Qwen2.5-7B]
datasets: [goemotions, banking77, semeval2010, few_nerd, dialogre, discovery]
samples: false
rounds: [1, 2, 3, 4, 5]
modes: [free, constrained, likelihood]
repeats: 5
test_size: 200
variants: [thesis, grouped, trailing space, numbered, retrieved]
variant_modes: [free, likelihood]
variant_rounds: 3
grouped_rounds: 3
retrieved_examples: 16
