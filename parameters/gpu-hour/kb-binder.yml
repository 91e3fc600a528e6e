preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base]
samples: false
datasets: [pathquestion-3hop, metaqa-3hop]
repeats: 12
test_size: 24
shots: 5
shot_sweep: [1, 20]
drafts: 6
retrieved_drafts: 1
max_draft_tokens: 80
