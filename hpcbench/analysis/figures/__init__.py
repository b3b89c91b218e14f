"""Figures as PDF, PNG and the CSV behind them."""
