// Local alignment in minutes on a CPU, with a public answer reader.
local squad = import '../squad.libsonnet';

squad.local_alignment + squad.quick_alignment
