// Frames from spaCy's dependency parse, and coreference by rules. It needs no archive.
{
  spacy_model: 'en_core_web_sm',
  frames: { type: 'dependencies' },
  coreference: { type: 'rules' },
  entities: { type: 'spacy', model: 'en_core_web_sm' },
  cache: '$RATIONALE_DATA/graph_cache.sqlite',
}
