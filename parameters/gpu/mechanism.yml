preset: gpu
device: gpu
models: [Qwen/Qwen3-1.7B-Base, Qwen/Qwen3-4B-Base, Qwen/Qwen3-8B-Base, Qwen/Qwen3-1.7B-Base@random]
datasets: [sst2, ag_news]
samples: false
repeats: 36
layer_step: 1
per_model:
  Qwen/Qwen3-1.7B-Base@random: {repeats: 12}
