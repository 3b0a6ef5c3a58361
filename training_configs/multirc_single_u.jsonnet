// MultiRC: one sentence, learnt from labels alone.
local parts = import 'parts.libsonnet';

(import 'selection.libsonnet') + parts.multirc + parts.four_epochs
