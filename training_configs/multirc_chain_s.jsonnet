// MultiRC: chains of up to three sentences, with rationale supervision. Not yet run at full size.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.supervised_chain
