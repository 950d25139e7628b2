"""The process's peak memory, on Linux."""

from pathlib import Path


def peak_gigabytes() -> float:
    """Not from getrusage, whose peak is inherited from the parent."""
    kibibytes = Path("/proc/self/status").read_text(encoding="utf-8").split("VmHWM:")[1].split()[0]
    return round(int(kibibytes) * 1024e-9, 2)
