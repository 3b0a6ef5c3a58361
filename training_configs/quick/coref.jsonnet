// Coreference in minutes on a CPU.
(import '../coref.jsonnet') + (import '../parts.libsonnet').quick_stock_model + {
  settings+:: {
    encoder_size: 384,
    segment: 256,
    window: 440,
    max_span_width: 8,
    spans_per_word: 0.25,
    max_antecedents: 20,
    hidden_size: 150,
    epochs: 8,
    learning_rate: 1e-4,
    head_learning_rate: 5e-4,
  },
}
