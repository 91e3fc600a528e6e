preset: paper
device: gpu
models: [meta-llama/Llama-2-7b-hf, meta-llama/Llama-2-13b-hf, meta-llama/Llama-2-70b-hf]
dtype: float16
datasets: [cr, sst2, ag_news]
samples: false
# The paper sweeps L up to the context and lists no values. Prompts that do not fit are counted.
lengths: [1, 2, 4, 8, 16, 32, 48, 64, 96]
length: 32
repeats: 20
test_size: 256
queries_per_demonstration: 1
altered_labels: paper
control_repeats: 20
seed: 42
