// Question answering with no training: `allennlp predict questions FILE`, or rp.load('questions').
// Every extractive QA checkpoint goes through this config, as settings.encoder.
(import '../squad.libsonnet').baseline {
  settings+:: { encoder: 'deepset/roberta-base-squad2', epochs: 0, validation: null },

  dataset_reader+: {
    type: 'question_graphs',
    // Nothing is written to disk unless `cache` names a file.
    graphs: (import '../graphs/light.jsonnet') { cache: null },
    max_context_characters: 6000,
  },
  model+: { type: 'aligned_reader' },
}
