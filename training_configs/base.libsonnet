// The base of every config. To change a setting: -o '{"settings.seed": 2}'
{
  settings:: {
    encoder: 'bert-base-uncased',
    // 1, 2 and 3 are the three published runs. Any other number is used as every generator's seed.
    seed: 1,
    // Or 'int8', 'bf16' or 'fp32'. 'auto' depends on the hardware and the workload.
    precision: 'auto',
  },

  local published_seeds = { '1': [13370, 1337, 133], '2': [123, 234, 345], '3': [12345, 12345, 12345] },
  local seed = $.settings.seed,
  local seeds = std.get(published_seeds, std.toString(seed), [seed, seed, seed]),
  random_seed: seeds[0],
  numpy_seed: seeds[1],
  pytorch_seed: seeds[2],

  datasets_for_vocab_creation: ['train'],
  evaluation: { type: 'rationale' },
  // The bundle holds the encoder's config and tokenizer, so the archive loads offline.
  include_in_archive: ['rationale_plugins'],
}
