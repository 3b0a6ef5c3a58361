// movies_pipeline, sized for a CPU.
local mixins = import '../parts.libsonnet';

(import '../movies_pipeline.jsonnet') + mixins.quick + mixins.quick_movies
