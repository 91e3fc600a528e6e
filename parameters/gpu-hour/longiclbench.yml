preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base]
samples: false
datasets: [banking77, semeval2010]
rounds: [1, 2, 3, 5]
modes: [free, likelihood]
repeats: 12
test_size: 77
variants: [grouped, retrieved]
variant_modes: [free]
grouped_rounds: 3
retrieved_examples: 4
