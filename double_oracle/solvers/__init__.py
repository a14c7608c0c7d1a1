"""Equilibria of finite two-player games. Nothing here needs torch."""
