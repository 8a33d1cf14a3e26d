"""A predistorter for a measured power amplifier, by indirect learning.

Run it with a folder like OpenDPD's DPA_200MHz: train_input.csv, train_output.csv and
test_input.csv, each with columns I and Q. The amplifier itself is not at hand, so a second fit
stands in for it.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import signal

import netwright as nw

RATE, BANDWIDTH = 800e6, 200e6


def read(folder, name):
    return np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) @ [1, 1j]


def nmse(values, wanted):
    return 20 * np.log10(np.linalg.norm(values - wanted) / np.linalg.norm(wanted))


def adjacent_power(values):
    """In the worse of the two neighbouring channels, over the power in the channel itself."""
    f, density = signal.welch(values, RATE, nperseg=1024, return_onesided=False)
    guarded = 0.475 * BANDWIDTH  # the window smears each edge a little
    own, *sides = (density[abs(f - k * BANDWIDTH) < guarded].sum() for k in (0, -1, 1))
    return 10 * np.log10(max(sides) / own)


def main(folder):
    x, y, test = (read(folder, name) for name in ("train_input", "train_output", "test_input"))
    amplifier = nw.fit(x, y, taps=20)
    # The gain to aim for is the one at the peak, which a predistorter cannot raise.
    gain = abs(y).max() / abs(x).max() * np.exp(1j * np.angle(np.vdot(x, y)))
    # What would undo the amplifier after it, also undoes it before.
    predistorter = nw.fit(y / gain, x, taps=20, dtype="float32")
    print(predistorter.summary()["hardware"])
    for name, drive in (("Before", test), ("After", predistorter(test)[:, 0])):
        output = amplifier(drive)[:, 0]
        best = np.vdot(test, output) / np.vdot(test, test)
        print(
            f"{name}: NMSE {nmse(output, best * test):.1f} dB, "
            f"adjacent-channel power {adjacent_power(output):.1f} dBc"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
