"""Limits the CPU time that the sampler spends on one kind of work."""

import time


class Budget:
    """CPU time that grows by a share of the time that passes, up to a limit."""

    def __init__(self, share: float, burst_s: float) -> None:
        self.share, self.burst_s = share, burst_s
        self.credit_s, self.credited_at = burst_s, time.monotonic()

    def has_credit(self) -> bool:
        before, self.credited_at = self.credited_at, time.monotonic()
        self.credit_s = min(self.burst_s, self.credit_s + (self.credited_at - before) * self.share)
        return self.credit_s > 0
