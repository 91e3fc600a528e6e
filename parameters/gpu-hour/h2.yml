# The texts are h1's, so a run of both computes ordinary ICL and RA once.
preset: gpu-hour
device: gpu
models: [Qwen/Qwen3-1.7B-Base]
samples: false
datasets: [sst2, cr, dbpedia]
lengths: [2, 8, 32]
length: 32
repeats: 24
test_size: 64
queries_per_demonstration: 64
control_repeats: 8
shares: [0, 0.5, 1]
mappings: 160
mapping_demonstrations: 2
once_mappings: 300
