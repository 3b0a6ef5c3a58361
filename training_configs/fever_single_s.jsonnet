// FEVER: one sentence, with rationale supervision.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.fever + mixins.supervised + {
  model+: { label_temperature: 1.0 },
}
