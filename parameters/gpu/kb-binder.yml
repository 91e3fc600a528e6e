preset: gpu
device: gpu
samples: false
models: [Qwen/Qwen3-1.7B-Base, Qwen/Qwen3-4B-Base, Qwen/Qwen3-8B-Base]
# On MetaQA, large models are near the ceiling.
datasets: [pathquestion-3hop, pathquestion-2hop, metaqa-3hop, metaqa-2hop, metaqa-1hop]
repeats: 20
test_size: 50
shots: null  # the thesis's: 5 on MetaQA
shot_sweep: [1, 5, 20, 40]
drafts: 6
retrieved_drafts: 6
max_draft_tokens: 256
encoder: sentence-transformers/all-MiniLM-L6-v2
