// The archives that `allennlp train quick/srl` and `allennlp train quick/coref` write.
(import 'light.jsonnet') {
  frames: { type: 'srl', archive: 'runs/quick/srl/model.tar.gz' },
  coreference: { type: 'coref', archive: 'runs/quick/coref/model.tar.gz' },
}
