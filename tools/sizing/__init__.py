"""Memory and time for a build, learnt from earlier builds. No I/O but the trace reader."""
