// movies_single_u, sized for a CPU.
local mixins = import '../parts.libsonnet';

(import '../movies_single_u.jsonnet') + mixins.quick + mixins.quick_movies
