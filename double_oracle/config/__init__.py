"""Builds settings from gin text, and writes them back as gin text."""

from double_oracle.config.files import shipped_configs
from double_oracle.config.loading import load
from double_oracle.config.rendering import render

__all__ = ["load", "render", "shipped_configs"]
