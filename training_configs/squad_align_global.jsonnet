// SQuAD: the structured SVM, with beam search. Train squad_align_local first.
(import 'squad.libsonnet').global_alignment
