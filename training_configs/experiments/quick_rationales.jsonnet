// experiments/rationales on a CPU: MiniLM, samples of the training files, and the validation files.
local full_spec = import 'rationales.jsonnet';

full_spec {
  settings+:: {
    seeds: [1],
    split: 'val',
    size: { fever: 2000, multirc: 3000 },
    sizes: { fever: [250], multirc: [250] },
    scored: { fever: '[1000 rows]', multirc: '[1000 rows]' },
    probed: '[40 rows]',
  },

  system(dataset, model)::
    local system = super.system(dataset, model);
    if !std.objectHas(system, 'overrides') then system else system {
      config: 'quick/' + system.name,
      // Tables 5 and 7 compare this system's seeds.
      [if dataset == 'multirc' && model == 'single_u' then 'seeds']: [1, 2, 3],
    },
  // One epoch on a few hundred examples is too few steps, so the curves have their own systems.
  local curve_systems = std.flattenArrays([analysis.systems for analysis in super.analyses if analysis.kind == 'curves']),
  systems+: [
    system { name+: '_curve', seeds: [1], size: 750, overrides+: { 'settings.epochs': 3, 'settings.batch_size': 2 } }
    for system in super.systems
    if std.member(curve_systems, system.name)
  ],
  analyses: [
    if analysis.kind == 'curves' then analysis { systems: [name + '_curve' for name in super.systems] } else analysis
    for analysis in super.analyses
  ],
}
