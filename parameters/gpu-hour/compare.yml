preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base]
samples: false
datasets: [sst2]
instructions: ["", "Label each text as one of: {labels}."]
lengths: [0, 8, 32, 128]
most_retrieved: 32
repeats: 16
test_size: 64
most_states: 20000
