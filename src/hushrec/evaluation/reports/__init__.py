"""Self-contained HTML reports, and the sweeps behind them."""
