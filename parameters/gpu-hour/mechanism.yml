preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base, Qwen/Qwen3-1.7B-Base@random]
datasets: [sst2]
samples: false
repeats: 24
layer_step: 2
per_model:
  Qwen/Qwen3-1.7B-Base@random: {repeats: 12}
