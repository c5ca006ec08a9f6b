"""Simulation, metrics and reports."""
