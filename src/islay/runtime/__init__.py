"""Compiling, threads, interrupts and progress."""
