"""Connections, their secrets and inventories, and the stores behind them."""
