// MultiRC: a supervised selector, then a separate classifier on its best sentence.
local parts = import 'parts.libsonnet';

(import 'selection.libsonnet') + parts.multirc + parts.pipeline
