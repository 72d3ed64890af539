"""Memory and time for a build, learned from earlier builds. No I/O but the trace reader."""
