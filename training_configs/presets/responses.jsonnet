// Checks a generated response against its passages, claim by claim, with no training.
// settings.encoder may be any NLI checkpoint, or an archive of my_data/claims.
(import 'claims.jsonnet') {
  dataset_reader+: { type: 'responses' },
  model+: { type: 'response_checker' },
  validation_data_loader+: { batch_size: 16 },
}
