preset: gpu
samples: false
models: [Qwen/Qwen2.5-7B]
datasets: [metaqa-1hop, metaqa-2hop, metaqa-3hop, pathquestion-2hop, pathquestion-3hop, webqsp]
repeats: 10
test_size: 50
shots: null  # the thesis's: 5 on MetaQA, 100 on WebQSP
shot_sweep: [1, 5, 20, 40]
drafts: 6
retrieved_drafts: 6
max_draft_tokens: 256
encoder: sentence-transformers/all-MiniLM-L6-v2
