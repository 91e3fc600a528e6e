preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base]
samples: false
datasets: [sst2, cr]
lengths: [2, 8, 32]
length: 32
repeats: 24
test_size: 64
queries_per_demonstration: 64
control_repeats: 8
