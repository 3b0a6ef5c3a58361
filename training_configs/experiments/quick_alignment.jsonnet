// experiments/alignment on a CPU: MiniLM, light graphs and one seed.
local public_reader = 'distilbert/distilbert-base-cased-distilled-squad';

(import 'alignment.jsonnet') {
  settings+:: {
    seeds: [1],
    prefix: 'quick/',
    dev: self.unseen_dev,
    domains: [
      { name: 'nq', title: 'NQ', file: '$RATIONALE_DATA/squad/nq-qed-dev.json' },
      { name: 'bioasq', title: 'BioASQ', file: '$RATIONALE_DATA/mrqa/BioASQ.jsonl.gz' },
    ],
  },
  strong_reader:: { name: 'public', source: public_reader },
  systems+: [{
    name: 'public',
    title: 'Public reader',
    config: 'quick/squad_qa_baseline',
    overrides: { 'settings.encoder': public_reader, 'settings.epochs': 0, 'settings.validation': null },
  }],
}
