"""Side-by-side timings against peers. docs/speed.md gives the method and the figures."""
