// MultiRC: up to two sentences, with rationale supervision.
local parts = import 'parts.libsonnet';

(import 'selection.libsonnet') + parts.multirc + parts.two_sentences + parts.supervised
