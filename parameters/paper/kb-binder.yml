# Codex is retired: `models` and `base_url` must name a server that still has it, or a stand-in.
# Freebase is served as in https://github.com/dki-lab/Freebase-Setup. To order entities as the
# thesis does, add `popularity: FILE`, GrailQA's FACC1 surface map, to each Freebase dataset.
preset: paper
samples: false
models: ["openai:code-davinci-002"]
datasets:
  - {name: grailqa, kb: "http://127.0.0.1:3001/sparql"}
  - {name: webqsp, kb: "http://127.0.0.1:3001/sparql"}
  - {name: graphquestions, kb: "http://127.0.0.1:3001/sparql"}
  - metaqa-1hop
  - metaqa-2hop
  - metaqa-3hop
repeats: 3
test_size: null
shots: null  # 40 on GrailQA, 100 on WebQSP and GraphQuestions, 5 on MetaQA
shot_sweep: [1, 5, 10, 20, 40, 100]
drafts: 6
retrieved_drafts: 6
max_draft_tokens: 256
encoder: facebook/contriever
max_candidates: 20000
max_seconds: 600
