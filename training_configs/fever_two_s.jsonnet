// FEVER: up to two sentences, with rationale supervision.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.fever + mixins.two_sentences + mixins.supervised
