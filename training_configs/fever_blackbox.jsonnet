// FEVER: BERT on the whole document, with no rationale.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.fever + mixins.blackbox + {
  model+: { dropout: 0.2 },
}
