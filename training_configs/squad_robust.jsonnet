// SQuAD: answers that resist distractors. Train squad_align_global first. Not yet run at full size.
local squad = import 'squad.libsonnet';

squad.global_alignment + squad.robust + {
  settings+:: { start_from: 'runs/squad_align_global/model.tar.gz' },
}
