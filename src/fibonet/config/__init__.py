"""Typed settings, YAML files and the shipped configs."""
