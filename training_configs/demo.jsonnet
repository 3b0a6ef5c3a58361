// The sentence selector of `make demo`, trained on the 48 samples in fixtures/claims.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.supervised + {
  settings+:: {
    data: 'fixtures/claims',
    // It is pretrained on NLI, so a few dozen examples are enough to start with.
    encoder: 'cross-encoder/nli-MiniLM2-L6-H768',
    epochs: 5,
    batch_size: 4,
    learning_rate: 2e-5,
  },
  datasets_for_vocab_creation: null,
  // An NLI checkpoint expects the premise before the hypothesis.
  dataset_reader+: { query_first: false },
  model+: { label_temperature: 1.0, encoder+: { dropout: 0 } },
  trainer+: {
    no_grad: ['word_embeddings'],
    optimizer+: { correct_bias: true, parameter_groups: [[['^classifier'], { lr: 3e-3 }]] },
    checkpointer: null,
  },
}
