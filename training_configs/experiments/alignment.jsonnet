// Every table and figure of Chen and Durrett (2021), and our robust models. Not yet run at full size.
local published = (import 'published.libsonnet').alignment;
local squad = '$RATIONALE_DATA/squad/', mrqa = '$RATIONALE_DATA/mrqa/';

{
  settings:: {
    seeds: [1, 2, 3],
    // Prepended to each config's name.
    prefix: '',
    // Overrides for every config, and for the alignment configs only.
    overrides: {},
    alignment: {},
    dev: squad + 'dev-v1.1.json',
    // The robust models are calibrated on the first 30%.
    unseen_dev: squad + 'dev-v1.1.json[30%:]',
    domains: [
      { name: 'nq', title: 'NQ', file: mrqa + 'NaturalQuestionsShort.jsonl.gz' },
      { name: 'newsqa', title: 'NewsQA', file: mrqa + 'NewsQA.jsonl.gz' },
      { name: 'bioasq', title: 'BioASQ', file: mrqa + 'BioASQ.jsonl.gz' },
      { name: 'textbookqa', title: 'TextbookQA', file: mrqa + 'TextbookQA.jsonl.gz' },
    ],
  },
  local settings = self.settings,
  local domain_names = [domain.name for domain in settings.domains],
  local unseen_dev_name = if settings.dev == settings.unseen_dev then 'dev' else 'unseen_dev',

  // The QA model that the robust systems use.
  strong_reader:: { name: 'reader', source: '@reader' },
  local make_alignment_system(name, title, config, overrides) = {
    name: name,
    title: title,
    config: settings.prefix + config,
    overrides: settings.overrides + settings.alignment + overrides,
  },
  local robust_overrides = { 'settings.start_from': '@global', 'settings.reader': $.strong_reader.source },
  local make_analysis(name, analysis_type, title, systems, tests, published_key=name) = {
    name: name, kind: analysis_type, title: title, systems: systems, tests: tests,
    published: std.get(published, published_key),
  },
  local ablation_systems = ['global', 'local', 'node', 'reader'],
  local robustness_systems = [$.strong_reader.name, 'robust', 'taught'],

  seeds: settings.seeds,
  systems: [
    { name: 'reader', title: 'Reader', config: settings.prefix + 'squad_qa_baseline', overrides: settings.overrides },
    make_alignment_system('local', 'Local only', 'squad_align_local', { 'settings.reader': '@reader' }),
    make_alignment_system('global', 'Alignment', 'squad_align_global', {
      'settings.reader': '@reader',
      'settings.start_from': '@local',
      'model.decoding.search': 'beam',
      'model.decoding.wh_weight': 1,
    }),
    { name: 'node', title: 'From the node only', model: 'global', overrides: { 'model.decoding.answer_from': 'node' } },
    { name: 'entities', title: 'Entity constraint', model: 'global', overrides: { 'model.decoding.match_entities': true } },
    make_alignment_system('robust', 'Robust', 'squad_robust', robust_overrides),
    make_alignment_system('taught', 'Robust, taught', 'squad_robust_taught', robust_overrides),
  ],
  // Every question of these sets has an answer, and the paper's models always give one.
  tests: [test { overrides+: { 'model.allow_no_answer': false } } for test in tests],
  local tests = settings.domains + [
    { name: 'dev', title: 'SQuAD', file: settings.dev },
    { name: 'unseen_dev', title: 'SQuAD', file: settings.unseen_dev },
    { name: 'triggers', file: settings.dev, overrides: { 'dataset_reader.triggers': squad + 'triggers.json' } },
    { name: 'addsent', title: 'addSent', file: squad + 'addsent.json' },
    { name: 'addonesent', title: 'addOneSent', file: squad + 'addonesent.json' },
  ] + [
    { name: position.name, title: 'Moved to the ' + position.name, file: squad + 'addonesent.json', overrides: { 'dataset_reader.move_distractors': position.fraction } }
    for position in [{ name: 'start', fraction: 0 }, { name: 'middle', fraction: 0.5 }]
  ],

  analyses: [
    make_analysis('ablations', 'ablations', 'Tables 1 and 4: SQuAD and its adversarial sets', ablation_systems, ['dev', 'addsent', 'addonesent']),
    make_analysis('domains', 'ablations', 'Table 1: other domains', ablation_systems, domain_names, 'ablations'),
    make_analysis('triggers', 'triggers', 'Table 2: universal triggers', ['global', 'reader'], ['dev', 'triggers']),
    make_analysis('adversarial', 'adversarial', 'Table 3: all questions, by three protocols', ['reader', 'global'], ['dev', 'addsent', 'addonesent']),
    make_analysis('coverage', 'coverage', 'Figure 5: F1 against coverage', ['global', 'reader', 'entities'], ['addsent', 'addonesent']),
    make_analysis('robust', 'robustness', 'Resisting distractors', robustness_systems, [unseen_dev_name, 'addsent', 'start', 'middle'] + domain_names),
    make_analysis('robust_coverage', 'coverage', 'Resisting distractors: F1 against coverage', robustness_systems, ['addsent']) { options: { by: 'confidence' } },
  ],
}
