"""Studies of several domains: `compare`, diagnostics, and the reports."""
