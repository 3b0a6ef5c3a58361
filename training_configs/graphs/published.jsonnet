// The annotators of Chen and Durrett (2021): AllenNLP's published BERT SRL and SpanBERT coreference.
local base_url = 'https://storage.googleapis.com/allennlp-public-models/';

(import 'light.jsonnet') {
  frames: { type: 'srl', archive: base_url + 'structured-prediction-srl-bert.2020.12.15.tar.gz' },
  coreference: { type: 'coref', archive: base_url + 'coref-spanbert-large-2021.03.10.tar.gz' },
}
