// SRL in minutes on a CPU.
(import '../srl.jsonnet') + (import '../parts.libsonnet').quick_stock_model + {
  settings+:: { epochs: 3, learning_rate: 2e-4, head_learning_rate: 2e-3 },
}
