"""Predicate-argument graphs (Chen and Durrett 2021, section 2), and the annotators behind them."""
