# Two labels that are shown once are too few to copy from, so τ_g also gets AG News's four.
preset: quick
models: [HuggingFaceTB/SmolLM2-135M]
datasets: [sst2, ag_news]
tau_g_only: [AG News, sample-news, DBpedia]
samples: true
lengths: [4, 32]
repeats: 10
test_size: 20
queries_per_demonstration: 20
control_repeats: 0
mappings: 3
mapping_demonstrations: 2
length: 16
once_mappings: 100
