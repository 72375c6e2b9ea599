"""What people see: MATLAB's display, the report, teaching steps, plots, and saved outputs."""
