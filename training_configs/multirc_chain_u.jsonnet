// MultiRC: chains of up to three sentences, trained on labels only. Not yet run at full size.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.chain
