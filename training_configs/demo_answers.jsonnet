// The question answering model of `make demo`, trained on the 48 samples in fixtures/questions.
(import 'my_data/questions.jsonnet') {
  settings+:: { data: 'fixtures/questions', train: self.data + '/train.jsonl', validation: self.data + '/val.jsonl' },
  trainer+: { checkpointer: null },
}
