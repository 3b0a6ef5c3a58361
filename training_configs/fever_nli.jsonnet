// FEVER with no training. ERASER's FEVER has no neutral label, so that counts as REFUTES.
(import 'nli.jsonnet') {
  settings+:: {
    train: '$RATIONALE_DATA/fever/train.jsonl[:95%]',
    validation: '$RATIONALE_DATA/fever/train.jsonl[95%:]',
    labels+: { neutral: 'REFUTES' },
  },
}
