"""Checks Submeter's figures, and what it assumes of the driver, on a real GPU. See docs/gpu-check.md.

`measure` drives the machine and writes a recording. `judge` turns a recording into verdicts and does no I/O.
"""
