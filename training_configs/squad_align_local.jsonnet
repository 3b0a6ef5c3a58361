// SQuAD: each node of the question is aligned independently. Train squad_qa_baseline first.
(import 'squad.libsonnet').local_alignment
