"""The noise matrix, calibration and the noise rate, as functions of arrays."""
