// Every table and figure of Glockner, Habernal and Gurevych (2020). Not yet run at full size.
local published = (import 'published.libsonnet').rationales;
local titles = {
  fever: 'FEVER', multirc: 'MultiRC', movies: 'Movies',
  majority: 'Majority', overlap: 'Word overlap', blackbox: 'Blackbox', pipeline: 'Pipeline',
  single_u: 'Single U', single_s: 'Single S', two_u: 'Two U', two_s: 'Two S',
};
local single_sentence = ['single_u', 'single_s'], two_sentence = ['two_u', 'two_s'], compared_models = ['blackbox'] + single_sentence;
local selectors = {
  fever: ['pipeline'] + single_sentence + two_sentence,
  multirc: ['pipeline'] + single_sentence + two_sentence,
  movies: ['pipeline'] + single_sentence,
};
local datasets = ['fever', 'multirc', 'movies'];
local get_system_names(dataset, models) = [dataset + '_' + model for model in models];

{
  settings:: {
    seeds: [1, 2, 3],
    // Overrides for every config that has an encoder.
    overrides: {},
    // The split of the main tables. Section 5's analyses use val.jsonl.
    split: 'test',
    // Training set sizes by dataset (default: all rows), and the sizes for the learning curves.
    size: {},
    sizes: { fever: [1000, 5000, 10000, 25000, 50000], multirc: [1000, 5000, 10000, 20000] },
    // A slice or sample of each test file, and of the files for the fp32 faithfulness probes.
    scored: {},
    probed: '',
  },
  local settings = self.settings,
  local get_split_path(dataset, split) = '$RATIONALE_DATA/%s/%s.jsonl' % [dataset, split],
  local get_scored_path(dataset, split) = get_split_path(dataset, split) + std.get(settings.scored, dataset, ''),
  local get_validation_test(dataset) = if settings.split == 'val' then dataset else dataset + '_val',

  system(dataset, model):: {
    name: dataset + '_' + model,
    title: titles[model],
    config: self.name,
  } + if std.member(['majority', 'overlap'], model) then { seeds: [1] } else {
    overrides: settings.overrides,
    size: std.get(settings.size, dataset),
    sizes: std.get(settings.sizes, dataset),
  },
  local make_analysis(name, analysis_type, title, systems, tests, options={}) = {
    name: name, kind: analysis_type, title: title, systems: systems, tests: tests, options: options,
    published: std.get(published, name),
  },

  seeds: settings.seeds,
  systems: [$.system('multirc', 'overlap')] + [
    $.system(dataset, model) for dataset in datasets for model in ['majority', 'blackbox'] + selectors[dataset]
  ],
  tests: std.flattenArrays([
    [
      { name: dataset, title: titles[dataset], file: get_scored_path(dataset, settings.split) },
      { name: dataset + '_val', title: titles[dataset], file: get_scored_path(dataset, 'val') },
      {
        name: dataset + '_fp32',
        title: titles[dataset],
        file: get_split_path(dataset, settings.split) + settings.probed,
        flags: ['--probe'],
        overrides: { 'model.encoder.precision': 'fp32' },
      },
    ]
    for dataset in datasets
  ]) + [
    { name: 'symmetric', file: '$RATIONALE_DATA/fever_symmetric/fever_symmetric_generated.jsonl' },
    { name: 'multirc_whole', file: get_split_path('multirc', 'val') },
    { name: 'multirc_probed', file: get_scored_path('multirc', 'val'), flags: ['--probe'] },
    {
      name: 'multirc_without_gold',
      title: 'Gold removed',
      file: get_scored_path('multirc', 'val'),
      overrides: { 'dataset_reader.remove_evidence': true },
    },
  ],

  analyses: [
    make_analysis(dataset, 'scores', 'Table 2: ' + titles[dataset], get_system_names(dataset, ['majority', 'blackbox'] + selectors[dataset]), [dataset])
    for dataset in datasets
  ] + [
    make_analysis('symmetric', 'labels', 'Table 3: symmetric FEVER', get_system_names('fever', compared_models), ['symmetric'], { metrics: ['label/*/f1', 'macro_f1'] }),
    make_analysis('precision', 'precision', 'Table 4: rationale precision on MultiRC, by label', get_system_names('multirc', single_sentence), [get_validation_test('multirc')]),
    make_analysis('without_gold', 'labels', 'MultiRC with the gold rationales removed', ['multirc_blackbox'], [get_validation_test('multirc'), 'multirc_without_gold'], { metrics: ['label/*/recall', 'accuracy'] }),
    make_analysis('word_overlap', 'scores', 'Word overlap on MultiRC', ['multirc_overlap'], ['multirc_whole']),
    make_analysis('subsets', 'subsets', 'Table 5: MultiRC, by how many Single U runs solve a row', get_system_names('multirc', ['single_u', 'overlap', 'blackbox']), ['multirc']),
  ] + [
    make_analysis(dataset + '_eraser', 'eraser', "Table 6: ERASER's metrics on " + titles[dataset], get_system_names(dataset, selectors[dataset]), [dataset])
    for dataset in datasets
  ] + [
    make_analysis(dataset + '_faithfulness', 'scores', 'Faithfulness on ' + titles[dataset], get_system_names(dataset, selectors[dataset]), [dataset + '_fp32'], { metrics: ['comprehensiveness', 'sufficiency'] }) { seeds: settings.seeds[:1] }
    for dataset in datasets
  ] + [
    make_analysis('seeds', 'seeds', 'Table 7: MultiRC by seed', get_system_names('multirc', ['single_u', 'blackbox']), ['multirc']),
    make_analysis('stability', 'stability', "Table 8: each sentence of Two S's pairs, alone", get_system_names('multirc', ['two_s', 'two_u']), ['multirc_probed']),
    make_analysis('fever_agreement', 'agreement', 'Agreement on FEVER', get_system_names('fever', single_sentence), [get_validation_test('fever')]),
    make_analysis('multirc_agreement', 'agreement', 'Agreement on MultiRC', get_system_names('multirc', two_sentence), [get_validation_test('multirc')]),
    make_analysis('movies_recall', 'labels', 'Recall on Movies', get_system_names('movies', single_sentence), [get_validation_test('movies')], { metrics: ['label/*/recall'] }),
  ] + [
    make_analysis(dataset + '_lengths', 'lengths', 'What is chosen on ' + titles[dataset], get_system_names(dataset, single_sentence + two_sentence), [get_validation_test(dataset)])
    for dataset in ['fever', 'multirc']
  ] + [
    make_analysis(dataset + '_curves', 'curves', 'Figure 5: learning curves on ' + titles[dataset], get_system_names(dataset, compared_models), [get_validation_test(dataset)])
    for dataset in std.objectFields(settings.sizes)
  ] + [
    make_analysis('logits', 'logits', 'Figure 6: logits on FEVER', get_system_names('fever', ['single_s', 'single_u']), [get_validation_test('fever')]),
    make_analysis('overlap', 'overlap', 'Figure 7: word overlap on MultiRC', get_system_names('multirc', single_sentence), [get_validation_test('multirc')]),
  ],
}
